//! What `preservation: Guarded` does with an update. Unlike a conversion, it sees the object as it was.

use serde_json::Value;

use super::ownership::give_back;
use crate::budget::{self, Allowance};
use crate::plan::{Dropped, Plan};
use crate::preservation::{carry_over, set_status};

impl Plan {
    /// The object as an update from `old` to `new` should leave it. Only annotations, labels and `managedFields` differ
    /// from `new`. `is_status` says that the update is of that subresource.
    ///
    /// Kept data is the old object's, whatever the client sent. It follows a list item that the update edits, and goes
    /// if the update removes its place. Its owners stay its owners.
    pub fn guard(&self, old: &Value, new: &Value, is_status: bool) -> Value {
        self.guard_counting(old, new, is_status).0
    }

    /// [`Self::guard`], and what it had to drop.
    pub fn guard_counting(&self, old: &Value, new: &Value, is_status: bool) -> (Value, Dropped) {
        if let Some(guarded) = self.guard_claimed(old, new).filter(|_| !is_status) {
            return (guarded, Dropped::default());
        }
        let (mut guarded, mut dropped) = (new.clone(), Dropped::default());
        carry_over(old, &mut guarded);
        let (mut allowance, carried) = (Allowance::OBJECT, guarded.clone());
        let ((), shortage) =
            budget::within(&mut allowance, || self.follow(old, new, is_status, (&mut guarded, &mut dropped)));
        if shortage.is_some() { (carried, Dropped::default()) } else { (guarded, dropped) }
    }

    fn follow(&self, old: &Value, new: &Value, is_status: bool, (guarded, dropped): (&mut Value, &mut Dropped)) {
        if guarded != new {
            let mut stored = if is_status { old.clone() } else { guarded.clone() };
            set_status(&mut stored, if is_status { new } else { old });
            give_back(self, old, new, &stored, guarded);
        }
        if !is_status && let Some((followed, counted)) = self.follow_update(old, guarded) {
            carry_over(&followed, guarded);
            *dropped = counted;
        }
    }
}
