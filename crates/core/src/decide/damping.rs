//! Spacing reloads out while sources flap, as when two controllers fight over a Secret.

use jiff::{SignedDuration, Timestamp};
use reloader_api::{Damping, Method, Pending, Reason};

use super::{compare::Difference, draft::Draft};
use crate::duration::after;

/// So many reloads go freely within [`PERIOD`].
const FREE_RELOADS: usize = 5;

/// Also how long the sources must be quiet for damping to end.
const PERIOD: SignedDuration = SignedDuration::from_mins(5);

const FIRST_DELAY_SECONDS: i64 = 15;
const MAX_DELAY_SECONDS: i64 = 600;

impl Draft<'_> {
    /// Notes a change that was not seen before, and starts damping if it is one too many.
    pub fn note_change(&mut self, differences: &[Difference]) {
        self.expire_damping();
        if let Some(damping) = &mut self.status.damping {
            damping.last_change_at = self.now;
            return;
        }
        let current = self.status.reload.iter().map(|reload| (&reload.id, reload.method, reload.started_at));
        let past =
            self.status.history.iter().filter(|past| self.status.reload.as_ref().is_none_or(|it| it.id != past.id));
        let all = current.chain(past.map(|past| (&past.id, past.method, past.started_at)));
        let recent = all.filter(|(_, method, at)| {
            !matches!(method, Method::Absorb | Method::Skip) && after(*at, PERIOD) > self.now
        });
        let Some(latest) = differences.iter().max_by_key(|difference| difference.version) else { return };
        if !self.snapshot.operator_config.flap_damping || recent.count() < FREE_RELOADS {
            return;
        }
        self.status.damping = Some(Damping { delay_seconds: FIRST_DELAY_SECONDS, last_change_at: self.now });
        let writer = latest.written.as_ref().map(|write| format!(", last by the field manager {:?}", write.manager));
        let message = format!(
            "{}/{} keeps being changed{}. After {FREE_RELOADS} reloads in five minutes, each one waits twice as long \
             as the last, until the sources have been quiet for five minutes",
            latest.change.kind,
            latest.change.name,
            writer.unwrap_or_default()
        );
        self.notify(Reason::Flapping, self.id, message);
    }

    pub fn damped_until(&self, pending: &Pending) -> Option<Timestamp> {
        let damping = self.status.damping.as_ref().filter(|_| self.snapshot.operator_config.flap_damping)?;
        Some(
            after(pending.since, SignedDuration::from_secs(damping.delay_seconds))
                .min(after(damping.last_change_at, PERIOD)),
        )
    }

    pub fn lengthen_damping(&mut self) {
        if let Some(damping) = &mut self.status.damping {
            damping.delay_seconds = damping.delay_seconds.saturating_mul(2).min(MAX_DELAY_SECONDS);
        }
    }

    pub fn expire_damping(&mut self) {
        match self.status.damping.as_ref().map(|damping| after(damping.last_change_at, PERIOD)) {
            Some(end) if end > self.now && self.snapshot.operator_config.flap_damping => self.wake_at(end),
            _ => self.status.damping = None,
        }
    }
}
