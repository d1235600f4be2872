//! For how long a group knows entities to have stayed the same.

/// Counts a group's rounds from 1. Each begins by reading.
pub(super) type Round = usize;

/// The rounds between whose reads some entities have not changed. What a caller says is of round 0.
#[derive(Clone, Copy, Default)]
pub(super) struct Unchanged {
    pub(super) since: Round,
    pub(super) until: Round,
}

impl Unchanged {
    pub(super) fn at(round: Round) -> Self {
        Self { since: round, until: round }
    }

    /// Whether the entities were as known at one instant, although they were read apart.
    pub(super) fn is_simultaneous(self) -> bool {
        self.since < self.until
    }

    /// The rounds in which none of them has changed.
    pub(super) fn of_all(each: impl IntoIterator<Item = Self>) -> Self {
        let both =
            |a: Self, b: Self| Self { since: a.since.max(b.since), until: a.until.min(b.until) };
        each.into_iter().reduce(both).unwrap_or_default()
    }
}
