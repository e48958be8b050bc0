//! The parent module's locks and threads, which in a [simulation](super::simulation) pass the turn
//! instead of blocking.

use std::time::Instant;

use parking_lot::{MutexGuard, RwLockReadGuard, RwLockWriteGuard};

use super::simulation::{Actor, actor};

/// A place where the order of threads matters, though no lock is taken.
#[inline]
pub fn interleave() {
    actor().inspect(Actor::offer);
}

pub fn yield_now() {
    actor().map_or_else(std::thread::yield_now, |actor| actor.spin());
}

#[inline]
fn acquire<G>(block: impl FnOnce() -> G, attempt: impl FnMut() -> Option<G>) -> G {
    let Some(actor) = actor() else { return block() };
    actor.offer();
    actor.contend(attempt)
}

#[derive(Debug, Default)]
pub struct Mutex<T: ?Sized>(parking_lot::Mutex<T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(parking_lot::Mutex::new(value))
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner()
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        acquire(|| self.0.lock(), || self.0.try_lock())
    }

    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        interleave();
        self.0.try_lock()
    }
}

#[derive(Debug, Default)]
pub struct RwLock<T: ?Sized>(parking_lot::RwLock<T>);

impl<T> RwLock<T> {
    pub const fn new(value: T) -> Self {
        Self(parking_lot::RwLock::new(value))
    }

    #[inline]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        acquire(|| self.0.read(), || self.0.try_read())
    }

    #[inline]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        acquire(|| self.0.write(), || self.0.try_write())
    }

    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        interleave();
        self.0.try_read()
    }

    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        interleave();
        self.0.try_write()
    }
}

#[derive(Debug, Default)]
pub struct Condvar(parking_lot::Condvar);

impl Condvar {
    pub const fn new() -> Self {
        Self(parking_lot::Condvar::new())
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn sleep<T>(
        &self,
        actor: &Actor,
        guard: &mut MutexGuard<'_, T>,
        until: Option<Instant>,
    ) -> bool {
        let mutex = MutexGuard::mutex(guard);
        MutexGuard::unlocked(guard, || {
            let is_notified = actor.sleep(self.address(), until);
            actor.contend(|| (!mutex.is_locked()).then_some(is_notified))
        })
    }

    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        match actor() {
            Some(actor) => _ = self.sleep(&actor, guard, None),
            None => self.0.wait(guard),
        }
    }

    /// Says whether it was notified.
    pub fn wait_until<T>(&self, guard: &mut MutexGuard<'_, T>, until: Instant) -> bool {
        match actor() {
            Some(actor) => self.sleep(&actor, guard, Some(until)),
            None => !self.0.wait_until(guard, until).timed_out(),
        }
    }

    pub fn notify_one(&self) -> bool {
        actor().map_or_else(|| self.0.notify_one(), |actor| actor.signal(self.address(), 1) > 0)
    }

    pub fn notify_all(&self) -> usize {
        actor().map_or_else(|| self.0.notify_all(), |it| it.signal(self.address(), usize::MAX))
    }
}

pub struct JoinHandle<T> {
    thread: std::thread::JoinHandle<T>,
    actor: Option<Actor>,
}

impl<T> JoinHandle<T> {
    pub fn is_finished(&self) -> bool {
        self.actor.as_ref().map_or_else(|| self.thread.is_finished(), Actor::has_ended)
    }

    pub fn join(self) -> std::thread::Result<T> {
        actor().inspect(|actor| actor.contend(|| self.is_finished().then_some(())));
        self.thread.join()
    }
}

pub(super) fn start<T: Send + 'static>(
    builder: std::thread::Builder,
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<JoinHandle<T>> {
    let actor = actor().map(|parent| parent.child(name));
    let thread = match actor.clone() {
        Some(actor) => builder.spawn(move || actor.perform(work)),
        None => builder.spawn(work),
    };
    Ok(JoinHandle { thread: thread?, actor })
}
