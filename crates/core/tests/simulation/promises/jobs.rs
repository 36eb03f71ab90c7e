//! Replacing a Job: it is never lost, and it does not come back once its user has deleted it.

use super::{
    allowances::Allowance,
    record::{Context, Request},
    tally::{Check, Verdict, broken},
};
use crate::{clock::Version, history::Watch};

#[derive(Default)]
pub struct Jobs {
    /// The latest Job that was made from a stand-in.
    replacement: Option<Replacement>,
}

struct Replacement {
    created_at: Version,
    /// The process that created it, if that got the reply.
    known_to: Option<usize>,
    /// When its user deleted it.
    deleted_at: Option<Version>,
}

impl Jobs {
    pub fn on_replacement_deleted(&mut self, context: Context) {
        self.replacement.as_mut().unwrap().deleted_at = Some(context.cluster.version);
    }

    pub fn is_deleted_by_user(&self) -> bool {
        self.replacement.as_ref().is_some_and(|replacement| replacement.deleted_at.is_some())
    }

    /// A Job has just been created from a stand-in.
    pub fn check_restore(&mut self, context: Context, request: &Request) -> Verdict {
        let sender = &request.sender;
        if let Some(Replacement { created_at, known_to, deleted_at: Some(deleted_at) }) = self.replacement {
            let watched =
                sender.had_seen[Watch::Workloads] >= created_at && sender.listed[Watch::Workloads] < deleted_at;
            if watched || known_to == Some(sender.process) {
                return broken(Check::DeletedJobStaysDeleted, "a Job that its user had deleted came back");
            }
            context.tally.allow(Allowance::ReplacementDeletedUnseen);
        }
        self.replacement = Some(Replacement {
            created_at: context.app.live.as_ref().unwrap().version,
            known_to: if request.reply_lost { None } else { Some(sender.process) },
            deleted_at: None,
        });
        Ok(())
    }

    /// Returns whether the replacement has come to an end. If not, an allowance covers that.
    pub fn check_the_end(&self, context: Context) -> Verdict<bool> {
        let Context { cluster, app, tally, .. } = context;
        let Some(stand_in) = &app.stand_in else {
            if self.is_deleted_by_user() {
                tally.arm(Check::DeletedJobStaysDeleted);
            } else if app.live.is_none() && !app.versions.is_empty() {
                return broken(Check::Settles, "a Job was lost");
            }
            return Ok(true);
        };
        let owns_state = app.state.as_ref().is_some_and(|state| state.owner == stand_in.uid);
        if cluster.key_version > stand_in.version && !owns_state {
            tally.allow(Allowance::StandInUnproven);
        } else if context.is_left_by_other_install() && app.live.is_some() {
            tally.allow(Allowance::LeftByOtherInstall);
        } else {
            return broken(Check::Settles, "a stand-in was left behind");
        }
        Ok(false)
    }
}
