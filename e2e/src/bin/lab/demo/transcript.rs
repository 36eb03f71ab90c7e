//! Printing the steps of the demo and its commands.

use reloader_e2e::World;

pub fn step(text: &str) {
    println!("\n==> {text}");
}

pub async fn kubectl(world: &World, args: &[&str]) {
    let quoted = args.iter().map(|arg| if arg.contains(['{', '!']) { format!("'{arg}'") } else { arg.to_string() });
    println!("\n$ kubectl {}", quoted.collect::<Vec<_>>().join(" "));
    println!("{}", world.kubectl(args).await.success().trim_end());
}

pub async fn reloader(world: &World, args: &[&str]) {
    println!("\n$ kubectl reloader {}", args.join(" "));
    println!("{}", world.reloader(args).await.success().trim_end());
}
