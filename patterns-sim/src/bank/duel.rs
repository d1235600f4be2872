//! Two writes that need each other's entities or values, of which one stops half-way.

use fastrand::Rng;

use super::{
    branch::{Bank, Teller},
    writes::Deed::{self, *},
};
use crate::{scenario::pick, violation::Verdict};

const DUELS: usize = 10;
/// About as many replies as the longest write needs.
const REPLIES: u32 = 14;

/// The write that stops, and the one that overtakes it.
const RIVALS: [(Deed, Deed); 13] = [
    (RentWithWitness, Rent),
    (RentWithWitness, RentWithWitness),
    (AdmitGuest, AdmitGuest),
    (SwapBlindly, Touch),
    (SwapBlindly, SwapBlindly),
    (SwapBlindly, Move),
    (Swap, Steal),
    (Move, Touch),
    (Move, AdmitGuest),
    (Transfer, Move),
    (TransferBlindly, Transfer),
    (TransferBlindly, Touch),
    (TransferBlindly, TransferBlindly),
];

pub(super) async fn fight(bank: &Bank) -> Verdict {
    let mut rng = bank.world.rng();
    let (slow, quick) = (Teller::start(bank, "slow").await?, Teller::start(bank, "quick").await?);
    for _ in 0..DUELS {
        quick.vacate().await?;
        duel(&slow, &quick, &mut rng).await?;
        quick.read_unique_values().await?;
    }
    Ok(())
}

async fn duel(slow: &Teller<'_>, quick: &Teller<'_>, rng: &mut Rng) -> Verdict {
    let ((first, second), mut slow_rng) = (pick(rng, &RIVALS), rng.fork());
    let nth = rng.u32(1..=REPLIES);
    let overtake = async { quick.perform(second, rng).await.and(quick.read(rng).await) };
    slow.gate.duel(&slow.bank.world, nth, slow.perform(first, &mut slow_rng), overtake).await
}
