//! Opening the database, letting clients and faults loose on it, ending it, and checking it.

use std::path::Path;
use std::sync::Arc;

use plimsoll_base::vfs::{Fault, SimVfs};
use plimsoll_base::{Result, sync};
use plimsoll_engine::{Engine, Options};
use plimsoll_memory::MB;

use super::world::{Injuries, Step, Stop, Visitor, World, require, say};
use super::{bank, nemesis, shelf, slot, upkeep};
use crate::support::Client;

const LIVES: usize = 3;
const CLIENTS: usize = 4;
const STEPS: usize = 14;
const STACK: usize = 4 * MB;

fn open(disk: &SimVfs) -> Result<Engine> {
    let any = |values: &[&'static str]| values[fastrand::usize(..values.len())];
    let settings = [
        ("max_connections", "20"),
        ("max_wal_size", "2MB"),
        ("wal_level", "logical"),
        ("logical_decoding_work_mem", any(&["64kB", "64MB"])),
        ("shared_buffers", any(&["512kB", "1MB", "32MB"])),
        ("deadlock_timeout", any(&["5ms", "50ms"])),
        ("track_commit_timestamp", any(&["on", "off"])),
        ("autovacuum_naptime", "1s"),
    ];
    let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let options = Options { memory_limit: Some(48 * MB), settings, ..Options::default() };
    Engine::open(Arc::new(disk.clone()), Path::new("/db"), &options)
}

fn step(visitor: &mut Visitor<'_>) -> Step {
    match visitor.random.u8(..20) {
        0..5 => bank::transfer(visitor),
        5..7 => bank::change_rota(visitor),
        7 => bank::audit(visitor),
        8..13 => shelf::write(visitor),
        13..15 => {
            let n = visitor.random.usize(..CLIENTS);
            shelf::read(visitor, n).map(drop)
        }
        15 | 16 if visitor.number == 0 => slot::consume(visitor),
        _ => upkeep::perform(visitor),
    }
}

/// Returns when its steps are done, or its session has ended.
fn work(world: &World, engine: &Engine, number: usize) -> Step {
    let mut visitor = Visitor::new(world, number, Client::connect(engine)?);
    for _ in 0..STEPS {
        match step(&mut visitor) {
            Err(Stop::Failed(error)) if !error.fatal && world.model().injuries.explain(&error) => {
                visitor.run("rollback")?;
            }
            other => other?,
        }
    }
    Ok(())
}

fn crowd(world: &Arc<World>, engine: &Engine, disk: &SimVfs) -> Step {
    world.model().working = CLIENTS;
    let start = |number| {
        let (world, engine) = (world.clone(), engine.clone());
        sync::spawn("client", STACK, move || {
            let work = std::panic::AssertUnwindSafe(|| work(&world, &engine, number));
            let outcome = std::panic::catch_unwind(work);
            let model = &mut *world.model();
            model.working -= 1;
            match outcome.unwrap_or_else(|_| Err(Stop::Wrong("a client panicked".into()))) {
                Err(Stop::Failed(error)) if model.injuries.explain(&error) => {}
                Err(stop) => _ = model.problem.get_or_insert(stop.describe()),
                Ok(()) => {}
            }
        })
    };
    let clients = (0..CLIENTS).map(start).collect::<Result<Vec<_>>>()?;
    nemesis::torment(world, engine, disk);
    clients.into_iter().for_each(|client| client.join().unwrap());
    world.model().problem.take().map_or(Ok(()), |problem| Err(Stop::Wrong(problem)))
}

/// Checks everything, and that writing works.
fn audit(world: &World, engine: &Engine, has_recovered: bool) -> Step {
    let mut visitor = Visitor::new(world, 0, Client::connect(engine)?);
    bank::audit(&mut visitor)?;
    for n in 0..CLIENTS {
        if has_recovered { shelf::settle(&visitor, n)? } else { _ = shelf::read(&visitor, n)? }
    }
    if has_recovered {
        world.model().bank.settle();
        let mut damage = Vec::new();
        engine.check(&mut |found| damage.push(found))?;
        require(damage.is_empty(), || format!("check found {damage:?}"))?;
    }
    if fastrand::bool() {
        slot::audit(&visitor)?;
    }
    match shelf::write(&mut visitor) {
        // Autovacuum may be at work.
        Err(Stop::Failed(error)) if Injuries::default().explain(&error) => Ok(()),
        other => other,
    }
}

/// Ends the database in some way, and returns the disk as the next opening finds it.
fn end(world: &World, engine: Engine, disk: &SimVfs) -> Step<SimVfs> {
    let is_sound = disk.is_powered() && engine.health().check().is_ok();
    // After a failed sync the OS's cache shows what the disk may never hold.
    let may_keep_cache = disk.is_powered() && !world.model().injuries.failed_sync;
    let choice = fastrand::u8(..4);
    if is_sound && choice == 0 {
        say(format_args!("closing"));
        engine.close()?;
    } else {
        world.model().shelves.iter_mut().for_each(shelf::Shelf::crash);
    }
    let is_killed = may_keep_cache && choice == 1;
    say(format_args!("{}", if is_killed { "killed" } else { "power cut" }));
    Ok(if is_killed { disk.kill() } else { disk.restart() })
}

/// Opens the database, after any number of openings that a fault cuts short.
fn recover(mut disk: SimVfs) -> Step<(Engine, SimVfs)> {
    while fastrand::u8(..3) == 0 {
        let faults = [Fault::PowerCut, Fault::PowerCut, Fault::Read, Fault::Write, Fault::Sync];
        disk.inject(faults[fastrand::usize(..faults.len())], fastrand::u64(..40));
        let interrupted = open(&disk);
        say(format_args!("recovery is interrupted: {:?}", interrupted.as_ref().err()));
        disk = disk.restart();
    }
    Ok((open(&disk)?, disk))
}

fn lives(seed: u64, ignored_syncs: Option<&str>) -> Step {
    let (world, mut disk) = (Arc::new(World::default()), SimVfs::new(seed));
    let mut engine = open(&disk)?;
    let founder = Visitor::new(&world, 0, Client::connect(&engine)?);
    bank::create(&founder)?;
    shelf::create(&founder, CLIENTS)?;
    slot::create(&founder)?;
    drop(founder);
    ignored_syncs.inspect(|files| disk.ignore_syncs_under(files));
    for _ in 0..LIVES {
        crowd(&world, &engine, &disk)?;
        // A fault may still be on its way to stopping the database.
        let is_hurt = world.model().injuries.failed_calls;
        let ended = (|| {
            if fastrand::bool() {
                audit(&world, &engine, false)?;
            }
            end(&world, engine.clone(), &disk)
        })();
        disk = match ended {
            Err(Stop::Failed(error)) if is_hurt && (error.fatal || !disk.is_powered()) => {
                world.model().shelves.iter_mut().for_each(shelf::Shelf::crash);
                disk.restart()
            }
            other => other?,
        };
        drop(engine);
        world.model().injuries = Injuries::default();
        (engine, disk) = recover(disk)?;
        audit(&world, &engine, true)?;
    }
    Ok(())
}

pub fn live(seed: u64, ignored_syncs: Option<&str>) -> Result<(), String> {
    lives(seed, ignored_syncs).map_err(Stop::describe)
}
