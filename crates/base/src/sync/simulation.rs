//! Running threads one at a time, in an order and on a clock that a seed decides.
//!
//! Each simulated thread is a real one, which runs only while it has the turn. It offers the turn
//! at every lock, latch and call on the disk, and gives it up wherever it would block. Time passes
//! a little at each offer, and jumps ahead when all are asleep. Threads outside a simulation are
//! not affected.
//!
//! # Invariants
//! - D1: at most one thread of a simulation runs, so whatever they share they see in one order.
//! - D2: no choice depends on an address, the real clock or anything else but the seed.

use std::cell::RefCell;
use std::fmt::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// What an offer of the turn costs on the simulated clock, and what giving it up in a loop does.
const STEP: Duration = Duration::from_micros(2);
const SPIN: Duration = Duration::from_micros(50);
/// A simulation that is still running after this much of its own time has hung.
const LONGEST: Duration = Duration::from_secs(3600);
const STACK: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Ready,
    /// It found a lock taken, and may try again once `progress` is past this.
    Contended(u64),
    /// Until the `signal` at that address is given, or the time has come.
    Asleep {
        signal: usize,
        until: Option<Duration>,
    },
    Ended,
}

struct Thread {
    name: String,
    state: State,
    turn: Arc<Condvar>,
}

struct Schedule {
    threads: Vec<Thread>,
    running: usize,
    random: fastrand::Rng,
    /// The turn passes at one offer in this many.
    stickiness: u32,
    elapsed: Duration,
    /// Counts the times that a thread has run on, and so may have released a lock.
    progress: u64,
    trace: u64,
    /// Set once, when all threads have ended or none ever will.
    outcome: Option<Result<(), String>>,
}

struct World {
    schedule: Mutex<Schedule>,
    ended: Condvar,
    start: Instant,
}

/// A thread's place in its simulation.
#[derive(Clone)]
pub(crate) struct Actor {
    world: Arc<World>,
    index: usize,
}

thread_local! {
    static ACTOR: RefCell<Option<Actor>> = const { RefCell::new(None) };
}

/// The calling thread's place, if it is simulated.
#[inline]
pub(crate) fn actor() -> Option<Actor> {
    ACTOR.try_with(|actor| actor.borrow().clone()).ok().flatten()
}

/// Runs `work` and every thread that it starts. Returns what it returned and a digest of all that
/// happened, or else says how it panicked or hung.
pub fn run<T: Send + 'static>(
    seed: u64,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<(T, u64), String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let schedule = Schedule {
        threads: Vec::new(),
        running: 0,
        stickiness: [3, 10, 30, 100, 1000][random.usize(..5)],
        random,
        elapsed: Duration::ZERO,
        progress: 0,
        trace: 0,
        outcome: None,
    };
    let (schedule, start) = (Mutex::new(schedule), Instant::now());
    let world = Arc::new(World { schedule, ended: Condvar::new(), start });
    let first = Actor::enrol(&world, "main");
    let builder = std::thread::Builder::new().stack_size(STACK);
    let first = builder.spawn(move || first.perform(work)).map_err(|cause| cause.to_string())?;
    let mut schedule = world.schedule.lock();
    world.ended.wait_while(&mut schedule, |schedule| schedule.outcome.is_none());
    // The threads of one that hung are left asleep.
    schedule.outcome.clone().unwrap_or(Ok(()))?;
    let value = first.join().map_err(|_| "the main thread panicked")?;
    Ok((value, schedule.trace))
}

/// Sleeps on the simulated clock. Outside a simulation it returns at once.
pub fn pause(duration: Duration) {
    actor().inspect(|actor| _ = actor.sleep(0, Some(actor.now() + duration)));
}

/// Makes `bytes` part of the simulation's digest.
pub fn record(bytes: &[u8]) {
    let Some(actor) = actor() else { return };
    actor.world.schedule.lock().note(crate::codec::checksum(bytes).into());
}

impl Schedule {
    fn note(&mut self, event: u64) {
        self.trace = (self.trace.rotate_left(5) ^ event).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn can_run(&self, index: usize) -> bool {
        match self.threads[index].state {
            State::Ready => true,
            State::Contended(seen) => self.progress > seen,
            State::Asleep { until, .. } => until.is_some_and(|until| until <= self.elapsed),
            State::Ended => false,
        }
    }

    fn choose(&mut self) -> Option<usize> {
        while self.elapsed < LONGEST {
            let able = || (0..self.threads.len()).filter(|&index| self.can_run(index));
            if let count @ 1.. = able().count() {
                let mut random = self.random.clone();
                let chosen = able().nth(random.usize(..count));
                self.random = random;
                return chosen;
            }
            let alarm = |thread: &Thread| match thread.state {
                State::Asleep { until, .. } => until,
                _ => None,
            };
            self.elapsed = self.threads.iter().filter_map(alarm).min()?;
        }
        None
    }

    fn pass_turn(&mut self, world: &World) {
        self.running = self.choose().unwrap_or(usize::MAX);
        self.note(self.running as u64 ^ self.elapsed.as_nanos() as u64);
        if let Some(next) = self.threads.get(self.running) {
            next.turn.notify_one();
            return;
        }
        let mut stuck = String::new();
        for thread in self.threads.iter().filter(|thread| thread.state != State::Ended) {
            _ = write!(stuck, "\n  {}: {:?}", thread.name, thread.state);
        }
        self.outcome = Some(if stuck.is_empty() { Ok(()) } else { Err(format!("hung:{stuck}")) });
        world.ended.notify_one();
    }
}

/// Ends a thread's part, even when it panics.
struct Exit(Actor);

impl Drop for Exit {
    fn drop(&mut self) {
        ACTOR.take();
        let mut schedule = self.0.world.schedule.lock();
        schedule.threads[self.0.index].state = State::Ended;
        schedule.progress += 1;
        schedule.pass_turn(&self.0.world);
    }
}

impl Actor {
    fn enrol(world: &Arc<World>, name: &str) -> Self {
        let threads = &mut world.schedule.lock().threads;
        threads.push(Thread { name: name.into(), state: State::Ready, turn: Arc::default() });
        Self { world: world.clone(), index: threads.len() - 1 }
    }

    /// A place for a thread that this one is about to start.
    pub fn child(&self, name: &str) -> Self {
        Self::enrol(&self.world, name)
    }

    /// The whole life of the thread whose place this is.
    pub fn perform<T>(self, work: impl FnOnce() -> T) -> T {
        self.await_turn(self.world.schedule.lock());
        ACTOR.set(Some(self.clone()));
        fastrand::seed(self.random());
        let _exit = Exit(self);
        work()
    }

    pub fn has_ended(&self) -> bool {
        self.world.schedule.lock().threads[self.index].state == State::Ended
    }

    /// Says whether the thread was made ready by another, and not by the clock.
    fn await_turn(&self, mut schedule: MutexGuard<'_, Schedule>) -> bool {
        let turn = schedule.threads[self.index].turn.clone();
        turn.wait_while(&mut schedule, |schedule| schedule.running != self.index);
        std::mem::replace(&mut schedule.threads[self.index].state, State::Ready) == State::Ready
    }

    fn give_up_turn(&self, mut schedule: MutexGuard<'_, Schedule>, state: State) -> bool {
        schedule.threads[self.index].state = state;
        schedule.pass_turn(&self.world);
        self.await_turn(schedule)
    }

    /// Lets another thread run, perhaps.
    pub fn offer(&self) {
        let mut schedule = self.world.schedule.lock();
        schedule.progress += 1;
        schedule.elapsed += STEP;
        let stickiness = schedule.stickiness;
        if schedule.random.u32(..stickiness) == 0 {
            self.give_up_turn(schedule, State::Ready);
        }
    }

    /// Lets others run, because this thread loops until one of them has.
    pub fn spin(&self) {
        self.sleep(0, Some(self.now() + SPIN));
    }

    /// Repeats an `attempt` that fails until another thread releases something.
    pub fn contend<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> T {
        self.world.schedule.lock().progress += 1;
        loop {
            if let Some(taken) = attempt() {
                return taken;
            }
            let schedule = self.world.schedule.lock();
            let state = State::Contended(schedule.progress);
            self.give_up_turn(schedule, state);
        }
    }

    /// Says whether the signal came before the time did.
    pub fn sleep(&self, signal: usize, until: Option<Instant>) -> bool {
        let mut schedule = self.world.schedule.lock();
        schedule.progress += 1;
        schedule.elapsed += STEP;
        let until = until.map(|until| until.saturating_duration_since(self.world.start));
        self.give_up_turn(schedule, State::Asleep { signal, until })
    }

    /// Wakes up to `most` of the threads that wait for `signal`, and says how many.
    pub fn signal(&self, signal: usize, most: usize) -> usize {
        let schedule = &mut *self.world.schedule.lock();
        let first = schedule.random.usize(..schedule.threads.len());
        let (earlier, later) = schedule.threads.split_at_mut(first);
        let waits = |thread: &&mut Thread| matches!(thread.state, State::Asleep { signal: awaited, .. } if awaited == signal);
        let woken = later.iter_mut().chain(earlier).filter(waits).take(most);
        woken.map(|thread| thread.state = State::Ready).count()
    }

    pub fn elapsed(&self) -> Duration {
        self.world.schedule.lock().elapsed
    }

    pub fn now(&self) -> Instant {
        self.world.start + self.elapsed()
    }

    pub fn random(&self) -> u64 {
        self.world.schedule.lock().random.u64(..)
    }
}
