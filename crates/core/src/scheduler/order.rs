//! `reloader.rs/after`: waiting for the workloads that come first.

use super::{
    Blocked,
    peer::{self, Patience},
};
use crate::{
    index::{Index, Peer},
    model::{Wait, WaitKind},
    source::SourceKey,
    state::Key,
};

pub(super) fn check(key: &Key, index: &Index, patience: Patience) -> Option<Blocked> {
    let names = index.order_of(key).predecessors.into_iter();
    let peers = names.filter_map(|name| index.peer(&Key { namespace: key.namespace.clone(), name }));
    let waits = peers.filter_map(|peer| Some(Blocked { wait: wait_for(&peer, index, patience)?, by: Some(peer.key) }));
    waits.min_by_key(|blocked| blocked.wait.kind != WaitKind::Halt)
}

fn wait_for(peer: &Peer, index: &Index, patience: Patience) -> Option<Wait> {
    let name = format!("{}/{}", peer.workload.kind, peer.workload.meta.name);
    let is_unrecorded = patience.waits_for_unrecorded() && !peer.is_stalled() && has_unrecorded_change(peer, index);
    let has_fix = is_unrecorded || peer.pending().is_some();
    if !has_fix && peer.reload().is_some_and(|reload| reload.delivery.failure().is_some()) {
        let message = format!(
            "halted, since the rollout of {name} failed and it comes first; fix that, or run `kubectl reloader release`"
        );
        return Some(Wait { kind: WaitKind::Halt, until: None, message });
    }
    let message = format!("waiting for the reload of {name}, which comes first");
    let is_unfinished = is_unrecorded || peer.status().is_some_and(peer::has_work);
    is_unfinished.then_some(Wait { kind: WaitKind::Order, until: None, message })
}

/// One edit reaches both workloads, and the run of the second may come first.
fn has_unrecorded_change(peer: &Peer, index: &Index) -> bool {
    let Some(status) = peer.status() else { return true };
    status.sources.iter().any(|record| {
        let source = index.source(&peer.key.namespace, &SourceKey::of(record));
        source.is_some_and(|source| peer::is_unrecorded(record, &source))
    })
}
