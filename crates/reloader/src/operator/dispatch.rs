//! Moving keys from the index through the queue to their runs, while this replica leads.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use reloader_core::{index::Resource, state::Key};
use tokio::{
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval, sleep_until},
};

use super::{
    Operator, feeds,
    lease::Term,
    queue::Queue,
    run::{Memory, Run},
};

/// How often the leader passes the watermark on to the election, which stores it with the next renewal.
const WATERMARK_INTERVAL: Duration = Duration::from_secs(1);

/// Dispatches until the operator is stopping and the last run has ended.
pub async fn run(operator: &Arc<Operator>) {
    let (mut queue, mut runs, mut last_term) = (Queue::default(), JoinSet::new(), None);
    let mut memories: HashMap<Key, Memory> = HashMap::new();
    let mut watermark_timer = interval(WATERMARK_INTERVAL);
    watermark_timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // The last term for which the index has taken the watermark over.
    let mut prepared_term = None;
    loop {
        let term = operator.leadership.term().filter(|_| !operator.stopping.is_cancelled());
        let new_term = std::mem::replace(&mut last_term, term) != term;
        if new_term {
            queue.clear();
            memories.clear();
            if let Some(term) = term {
                begin_term(operator, term);
                prepared_term = Some(term);
            }
        }
        let loaded = {
            let mut index = operator.index.lock();
            let woken = std::mem::take(&mut *operator.woken.lock());
            index.take_dirty().into_iter().chain(woken).filter(|_| term.is_some()).for_each(|key| queue.add(key));
            operator.metrics.depth.store(queue.depth(), Ordering::Relaxed);
            index.is_loaded()
        };
        let term_held = term;
        let term = term.filter(|_| loaded);
        while let Some((term, key)) = term.and_then(|term| Some((term, queue.start(Instant::now())?))) {
            let (operator, memory) = (operator.clone(), memories.remove(&key).unwrap_or_default());
            runs.spawn(async move { (Run::new(&operator, &key, term, memory).finish().await, key) });
        }
        operator.metrics.depth.store(queue.depth(), Ordering::Relaxed);
        if operator.stopping.is_cancelled() && runs.is_empty() {
            publish_watermark(operator, prepared_term);
            return;
        }

        let timer = term.and(queue.next_timer());
        tokio::select! {
            () = operator.has_work.notified() => {}
            () = operator.leadership.elected.notified() => {}
            () = operator.leadership.lease_went_back.notified() => operator.index(|index| operator.start_over(index)),
            () = operator.watermark_changed.notified() => publish_watermark(operator, term_held),
            _ = watermark_timer.tick(), if term_held.is_some() => publish_watermark(operator, term_held),
            () = operator.stopping.cancelled(), if !operator.stopping.is_cancelled() => {}
            () = sleep_until(timer.unwrap_or_else(Instant::now)), if timer.is_some() => {}
            Some(finished) = runs.join_next() => {
                let ((ending, memory), key) = finished.unwrap_or_else(|it| std::panic::resume_unwind(it.into_panic()));
                if !memory.is_empty() {
                    memories.insert(key.clone(), memory);
                }
                queue.finish(key, ending, Instant::now());
            }
        }
    }
}

fn begin_term(operator: &Operator, term: Term) {
    operator.index(|index| {
        index.adopt_watermark(operator.leadership.watermark());
        index.reset_gate();
        index.touch_all();
    });
    publish_watermark(operator, Some(term));
    if operator.operator_config().gated() {
        // The gate must count the intents that the last leader wrote, however far the watch lags.
        let feeds = feeds::feeds_of(operator, &Resource::States);
        operator.index(|index| {
            operator.relist_states.send_replace(());
            feeds.iter().for_each(|feed| index.expect(feed));
        });
    }
}

fn publish_watermark(operator: &Operator, term: Option<Term>) {
    if let Some(term) = term {
        let watermark = operator.index(|index| index.advance_watermark().cloned());
        operator.leadership.publish_watermark(term, watermark);
    }
}
