//! A teller's writes. Each keeps the bank's invariants only if it is atomic and serialisable.

use fastrand::Rng;
use patterns_core::{Error, ErrorKind, Result};

use self::Deed::*;
use super::{
    account::{Account, Accounts, BRANCHES, Key, OWNERS, SLOTS, TILL, keys},
    branch::Teller,
};
use crate::{
    coverage::Event,
    scenario::pick,
    violation::{Verdict, ensure},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Deed {
    Transfer,
    TransferBlindly,
    Swap,
    SwapBlindly,
    /// Takes the locker, or frees it if it is taken.
    Rent,
    RentWithWitness,
    Move,
    Touch,
    AdmitGuest,
    DismissGuest,
    Steal,
}

/// Each is as likely as it is frequent.
const DEEDS: [Deed; 18] = [
    Transfer,
    Transfer,
    TransferBlindly,
    TransferBlindly,
    Swap,
    SwapBlindly,
    SwapBlindly,
    Rent,
    Rent,
    RentWithWitness,
    RentWithWitness,
    Move,
    Move,
    Move,
    Touch,
    AdmitGuest,
    DismissGuest,
    Steal,
];

fn declined() -> Error {
    Error::new(ErrorKind::Rejected, "declined")
}

fn any_key(rng: &mut Rng) -> Key {
    (rng.u8(..BRANCHES), rng.u8(..SLOTS))
}

impl Teller<'_> {
    pub(super) async fn write(&self, rng: &mut Rng) -> Verdict {
        self.perform(pick(rng, &DEEDS), rng).await
    }

    /// Frees the locker and the guest's place, so that two writes can race for either.
    pub(super) async fn vacate(&self) -> Verdict {
        let (truth, mut rng) = (&self.bank.truth, self.bank.world.rng());
        let state = truth.since(truth.now()).swap_remove(0);
        if state.values().any(|it| it.locker.is_some()) {
            self.perform(Rent, &mut rng).await?;
        }
        if state.values().any(|it| it.owner.is_none()) {
            self.perform(DismissGuest, &mut rng).await?;
        }
        Ok(())
    }

    pub(super) async fn perform(&self, deed: Deed, rng: &mut Rng) -> Verdict {
        let (world, truth, call) = (&self.bank.world, &self.bank.truth, self.bank.next_call());
        // Where the accounts are now, which may be out of date by the time that they are read.
        let start = truth.now();
        let state = truth.since(start).swap_remove(0);
        let mut owned: Vec<Key> =
            state.iter().filter(|it| it.1.owner.is_some()).map(|it| *it.0).collect();
        owned.retain(|&key| matches!(deed, Transfer | TransferBlindly) || key != TILL);
        rng.shuffle(&mut owned);
        let (a, b, c, free) = (owned[0], owned[1], owned[2], any_key(rng));
        world.trace(self.name, format_args!("call {call}: {deed:?} on {a:?} {b:?} {c:?} {free:?}"));
        let result = match deed {
            Transfer => self.transfer(call, [a, b, c], rng.i64(1..60)).await,
            TransferBlindly => self.transfer_blindly(call, [a, b], rng.i64(1..60)).await,
            Swap => self.swap_cards(call, [a, b]).await,
            SwapBlindly => {
                self.swap_cards_blindly(call, [a, b].map(|key| (key, state[&key].card))).await
            }
            Rent | RentWithWitness => self.use_locker(call, &state, [a, b], deed == Rent).await,
            Move => self.relocate(call, a, free).await,
            Touch => self.accounts.update(a, move |it| it.calls.push(call)).await.map(drop),
            AdmitGuest => self.admit_guest(call, free).await,
            DismissGuest => self.dismiss_guest(call, &state, a).await,
            Steal => return self.try_to_steal(call, a, rng.u8(..OWNERS)).await,
        };
        let states = truth.since(start);
        let is_true = |error: &Error| match error.kind() {
            ErrorKind::Rejected => true,
            ErrorKind::UniqueViolation => {
                let is_taken = |later: &Accounts| {
                    let has_all =
                        later.contains_key(&b) && (deed == Rent || later.contains_key(&a));
                    has_all && later.iter().any(|(&key, it)| key != b && it.locker.is_some())
                };
                let was_free = state.values().all(|it| it.locker.is_none());
                matches!(deed, Rent | RentWithWitness) && was_free && states.iter().any(is_taken)
            }
            ErrorKind::NotFound => {
                states.iter().any(|later| state.keys().any(|key| !later.contains_key(key)))
            }
            ErrorKind::AlreadyExists => {
                deed == Move && states.iter().any(|state: &Accounts| state.contains_key(&free))
            }
            _ => false,
        };
        match &result {
            Ok(()) => ensure!(
                truth.has_applied(call),
                ExactlyOnce,
                "call {call} succeeded, and has not applied"
            ),
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown || self.faults.crashed() => {}
            Err(_) => truth.failed(call),
        }
        world.count(Event::Move, result.is_ok() && deed == Move && a != free);
        self.excused(result.or_else(|error| if is_true(&error) { Ok(()) } else { Err(error) }))
            .map(drop)
    }

    /// Pays from the first account into the other two.
    async fn transfer(&self, call: u32, [from, one, other]: [Key; 3], amount: i64) -> Result<()> {
        let transfer = async |tx: patterns_core::ReadingTransaction| {
            for (key, change) in [(from, -2 * amount), (one, amount), (other, amount)] {
                let account = tx.update(self.table_of(key), key, |it| it.balance += change).await?;
                if account.balance < 0 || account.owner.is_none() {
                    return Err(declined());
                }
                tx.update(self.table_of(key), key, |it| it.calls.push(call)).await?;
            }
            Ok(())
        };
        self.store.transact(transfer).await
    }

    async fn transfer_blindly(&self, call: u32, [from, to]: [Key; 2], amount: i64) -> Result<()> {
        let mut transaction = self.store.transaction();
        for (key, change) in [(from, -amount), (to, amount)] {
            transaction.try_update(self.table_of(key), key, move |it| {
                it.balance += change;
                it.calls.push(call);
                if it.balance < 0 || it.owner.is_none() { Err(declined()) } else { Ok(()) }
            });
        }
        transaction.commit().await.map(drop)
    }

    async fn swap_cards(&self, call: u32, [one, other]: [Key; 2]) -> Result<()> {
        let swap = async |tx: patterns_core::ReadingTransaction| {
            let mut cards = Vec::new();
            for key in [other, one] {
                cards.push(
                    tx.get(&self.accounts, key)
                        .await?
                        .and_then(|it| it.card)
                        .ok_or_else(declined)?,
                );
            }
            for (key, card) in [one, other].into_iter().zip(cards) {
                let change = |it: &mut Account| {
                    it.card = Some(card);
                    it.calls.push(call);
                };
                tx.update(&self.accounts, key, change).await?;
            }
            Ok(())
        };
        self.store.transact(swap).await
    }

    /// One commit, which is planned again if either account changes meanwhile.
    async fn swap_cards_blindly(
        &self,
        call: u32,
        [one, other]: [(Key, Option<u8>); 2],
    ) -> Result<()> {
        let mut transaction = self.store.transaction();
        for ((key, held), (_, wanted)) in [(one, other), (other, one)] {
            transaction.try_update(&self.accounts, key, move |it| {
                it.calls.push(call);
                if std::mem::replace(&mut it.card, wanted) == held {
                    Ok(())
                } else {
                    Err(declined())
                }
            });
        }
        transaction.commit().await.map(drop)
    }

    /// Frees the locker if it is taken, and else takes it for the second account, alone or in a
    /// transaction that the first decides.
    async fn use_locker(
        &self,
        call: u32,
        state: &Accounts,
        [witness, taker]: [Key; 2],
        is_alone: bool,
    ) -> Result<()> {
        let renter = state.iter().find(|it| it.1.locker.is_some()).map(|it| *it.0);
        let mut transaction = self.store.transaction();
        if renter.is_none() && !is_alone {
            transaction.update(&self.accounts, witness, move |it| {
                it.calls.push(call);
                it.note = call.to_string().repeat(20);
            });
        }
        let change = move |it: &mut Account| {
            it.locker = renter.is_none().then_some(0);
            it.calls.push(call);
        };
        transaction.update(&self.accounts, renter.unwrap_or(taker), change).commit().await.map(drop)
    }

    async fn relocate(&self, call: u32, from: Key, to: Key) -> Result<()> {
        let change = |it: &mut Account| {
            (it.branch, it.slot) = to;
            it.calls.push(call);
        };
        self.accounts.move_to(from, change).await.map(drop)
    }

    /// Replaces the one guest there may be, which rests on every other key staying without one.
    async fn admit_guest(&self, call: u32, (branch, slot): Key) -> Result<()> {
        let admit = async |tx: patterns_core::ReadingTransaction| {
            for key in keys() {
                match tx.get(&self.accounts, key).await? {
                    Some(guest) if guest.owner.is_none() => tx.remove(&self.accounts, key)?,
                    Some(_) if key == (branch, slot) => return Err(declined()),
                    _ => {}
                }
            }
            tx.insert(
                &self.accounts,
                &Account { branch, slot, calls: vec![call], ..Account::default() },
            )
        };
        self.store.transact(admit).await
    }

    /// The witness shows that the call has applied.
    async fn dismiss_guest(&self, call: u32, state: &Accounts, witness: Key) -> Result<()> {
        let (&key, _) = state.iter().find(|it| it.1.owner.is_none()).ok_or_else(declined)?;
        let dismiss = async |tx: patterns_core::ReadingTransaction| {
            let found = tx.get(&self.accounts, key).await?;
            found.filter(|it| it.owner.is_none()).ok_or_else(declined)?;
            tx.remove(&self.accounts, key)?;
            tx.update(&self.accounts, witness, |it| it.calls.push(call)).await.map(drop)
        };
        self.store.transact(dismiss).await
    }

    /// Every card is held at every instant, so taking one can succeed only for its holder.
    async fn try_to_steal(&self, call: u32, key: Key, card: u8) -> Verdict {
        let steal = move |it: &mut Account| {
            it.card = Some(card);
            it.calls.push(call);
        };
        match self.accounts.update(key, steal).await {
            Err(error)
                if matches!(error.kind(), ErrorKind::UniqueViolation | ErrorKind::NotFound) =>
            {
                self.bank.truth.failed(call)
            }
            result => drop(self.excused(result)?),
        }
        Ok(())
    }
}
