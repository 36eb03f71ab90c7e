//! Objects and clusters that nobody planned for: none may stop the operator, lose a change or cause a restart.

mod admission;
mod costly;
mod etcd_restore;
mod forged_text;
mod quota;
mod raw_value_key;
mod stand_ins;
mod tenant;
mod unseen_edits;
