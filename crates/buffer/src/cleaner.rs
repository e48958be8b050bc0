//! The background writer's hands: it writes the dirty pages that the clock is about to reach.
//!
//! It keeps a position ahead of the hand, and never laps it or looks at a frame twice in a turn.

use std::sync::Arc;

use plimsoll_base::clock::{self, Instant};
use plimsoll_base::sync::Ordering;
use plimsoll_base::{PageId, Result};

use crate::policy::{Observation, Round};
use crate::pool::Pool;
use crate::session::PoolSession;
use crate::stats::{Backend, Context, Op};
use crate::write::Writer;

pub struct Cleaner {
    session: PoolSession,
    /// The next frame to look at, counted as the hand is.
    position: u64,
    /// The time, the hand and the count of victims when last observed.
    last: (Instant, u64, u64),
}

impl Cleaner {
    /// One for a pool.
    pub fn new(pool: &Arc<Pool>) -> Self {
        Self {
            session: pool.session(pool.cleaner.clone(), Backend::BackgroundWriter),
            position: 0,
            last: (clock::now(), 0, 0),
        }
    }

    fn hand(&self) -> u64 {
        self.session.pool.clock.hand.load(Ordering::Relaxed)
    }

    pub fn observe(&mut self) -> Observation {
        let pool = &self.session.pool;
        let now = (clock::now(), self.hand(), pool.clock.victims.load(Ordering::Relaxed));
        let last = std::mem::replace(&mut self.last, now);
        Observation {
            elapsed: now.0 - last.0,
            visited: now.1 - last.1,
            victims: now.2 - last.2,
            frames: pool.top().into(),
            lead: self.position.saturating_sub(now.1),
        }
    }

    /// Carries a round out, and says whether its cap on writes ended it.
    pub fn clean(&mut self, round: Round) -> Result<bool> {
        let (pool, stats) = (&*self.session.pool, &*self.session.stats);
        let frames = u64::from(pool.top());
        let (mut reusable, mut scanned, mut written) = (0, 0, 0);
        while round.max_writes > 0
            && (reusable < round.reusable || scanned < round.scan)
            && scanned < frames
        {
            let hand = self.hand();
            self.position = self.position.max(hand);
            if self.position >= hand + frames {
                break;
            }
            if written == round.max_writes {
                stats.count(Context::Normal, Op::CappedRounds, 1);
                return Ok(true);
            }
            let index = (self.position % frames) as u32;
            let frame = pool.table.frame(index);
            self.position += 1;
            scanned += 1;
            if frame.is_reusable() {
                reusable += 1;
                let tag = frame.tag.load(Ordering::Relaxed);
                if let Some(id) =
                    PageId::from_bits(tag).filter(|_| frame.is_dirty() && frame.pin(tag, 0))
                {
                    let wrote =
                        pool.write_one(index, id, Writer { stats, context: Context::Normal });
                    frame.unpin();
                    written += u64::from(wrote?);
                }
            }
        }
        Ok(false)
    }

    /// Whether it is a whole turn ahead of the hand, with nothing left to look at.
    pub fn has_caught_up(&self) -> bool {
        self.position >= self.hand() + u64::from(self.session.pool.top())
    }

    /// Asks the pool to wake its [waiter](Pool::cleaner_waiter) when the hand has used this `share`
    /// of the lead, or never. Zero means "has moved at all".
    pub fn set_alarm(&self, share: Option<f64>) {
        let hand = self.hand();
        let alarm = |share| hand + (self.position.saturating_sub(hand) as f64 * share) as u64;
        self.session.pool.clock.alarm.store(share.map_or(u64::MAX, alarm), Ordering::Relaxed);
    }
}
