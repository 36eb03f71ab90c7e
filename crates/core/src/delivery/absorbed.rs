//! Following somebody else's rollout, which began after the changes and so carries them.

use super::{
    rollout,
    transition::{Context, Next, Transition},
};
use crate::model::{Absorbed, Delivery};

pub(super) fn advance(absorbed: &Absorbed, context: &Context) -> Next {
    let workload = context.view.workload;
    // Any further change of the template may be a rollback, which brings back pods that started before the changes.
    if workload.template_digest() != absorbed.template_digest || !workload.rollout.replaces_all {
        return Transition::NotCarried.into();
    }
    let stage = |rollout| Delivery::Absorbed(Absorbed { rollout, ..absorbed.clone() });
    rollout::advance(&absorbed.rollout, &workload.rollout.progress, stage, context.view)
}
