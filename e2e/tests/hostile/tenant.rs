//! The story that every hostile input goes through.

use reloader_e2e::App;
use reloader_e2e::prelude::*;

/// Creates a tenant's objects under a running operator, and shows that a new neighbour reloads: once after they came
/// by a watch, and once after a restart has listed them.
pub async fn assert_a_neighbour_reloads_beside(world: &World, operator: &mut Operator, objects: &[Manifest]) {
    for object in objects {
        world.create(object).await;
    }
    let after_watch = App::watched(world, deployment("after-watch")).await;
    after_watch.reload("2").await;

    operator.restart().await;
    let after_list = App::watched(world, deployment("after-list")).await;
    after_list.reload("2").await;

    world.settle(operator).await;
    after_watch.assert_rolled(1, "2").await;
    after_list.assert_rolled(1, "2").await;
}
