//! Tables that all clients fight over: transfers between accounts, and a rota that only
//! serialisable transactions keep staffed.

use std::collections::BTreeMap;

use super::world::{Step, Visitor, require};

const ACCOUNTS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// Under way, or rolled back.
    Absent,
    /// Its COMMIT has been sent, and not answered.
    InDoubt,
    Committed,
}

pub struct Transfer {
    pub source: usize,
    pub target: usize,
    pub amount: i64,
    pub fate: Fate,
    pub is_decoded: bool,
}

/// A transfer's id is its place.
#[derive(Default)]
pub struct Bank(pub Vec<Transfer>);

impl Bank {
    /// After a recovery, what nobody has seen committed never will be.
    pub fn settle(&mut self) {
        let in_doubt = self.0.iter_mut().filter(|transfer| transfer.fate == Fate::InDoubt);
        in_doubt.for_each(|transfer| transfer.fate = Fate::Absent);
    }

    /// Notes that a reader has met the transfer `id`, with these values.
    pub fn witness(&mut self, id: usize, values: &[i64]) -> Step {
        let known = self.0.get(id).is_some_and(|it| {
            it.fate != Fate::Absent && *values == [it.source as i64, it.target as i64, it.amount]
        });
        require(known, || format!("transfer {id} {values:?} was never committed"))?;
        self.0[id].fate = Fate::Committed;
        Ok(())
    }
}

pub fn create(visitor: &Visitor<'_>) -> Step {
    visitor.run(&format!(
        "create table accounts (id int primary key, balance int not null, note text);
         create index on accounts (balance);
         create table transfers (id bigint primary key, source int references accounts,
                                 target int references accounts deferrable initially deferred,
                                 amount int);
         insert into accounts select n, 0 from generate_series(0, {ACCOUNTS} - 1) n;
         create table rota (id int primary key, on_call bool);
         insert into rota values (0, true), (1, true), (2, false)"
    ))
}

pub fn transfer(visitor: &mut Visitor<'_>) -> Step {
    let (source, target) = (visitor.random.usize(..ACCOUNTS), visitor.random.usize(..ACCOUNTS));
    let (amount, note) = (visitor.random.i64(1..100), visitor.random.usize(..900));
    let level = visitor.choose(&["read committed", "repeatable read", "serializable"]);
    let lock = visitor.choose(&["key share", "share", "no key update", "update"]);
    let change = |account, sign| {
        format!(
            "update accounts set balance = balance {sign} {amount}, note = repeat('x', {note})
             where id = {account}"
        )
    };
    let world = visitor.world;
    let id = world.model().bank.0.len();
    let entry = Transfer { source, target, amount, fate: Fate::Absent, is_decoded: false };
    world.model().bank.0.push(entry);

    visitor.run(&format!("begin isolation level {level}"))?;
    visitor.run(&format!("select from accounts where id = {source} for {lock}"))?;
    visitor.run(&format!("savepoint a; {}", change(source, '-')))?;
    if visitor.random.bool() {
        let stray = format!("insert into transfers values ({id}, {target}, {source}, -1)");
        visitor.run(&format!("savepoint b; {}; {stray}; rollback to b", change(target, '-')))?;
    }
    visitor.run(&format!("release a; savepoint c; {}", change(target, '+')))?;
    visitor.run(&format!("insert into transfers values ({id}, {source}, {target}, {amount})"))?;
    if visitor.random.u8(..8) == 0 {
        return visitor.run("rollback");
    }
    world.model().bank.0[id].fate = Fate::InDoubt;
    let outcome = visitor.rows("commit");
    let fate = &mut world.model().bank.0[id].fate;
    match &outcome {
        Ok(_) => *fate = Fate::Committed,
        Err(error) if error.fatal => {}
        Err(error) => {
            require(*fate == Fate::InDoubt, || format!("transfer {id} was seen, and {error:?}"))?;
            *fate = Fate::Absent;
        }
    }
    Ok(outcome.map(drop)?)
}

/// Takes somebody off call if another is on, which is write skew unless it is serialisable.
pub fn change_rota(visitor: &mut Visitor<'_>) -> Step {
    let id = visitor.random.u8(..3);
    visitor.run("begin isolation level serializable")?;
    let others =
        visitor.number(&format!("select count(*) from rota where on_call and id <> {id}"))?;
    let on_call = others == 0 || visitor.random.u8(..3) == 0;
    visitor.run(&format!("update rota set on_call = {on_call} where id = {id}; commit"))
}

fn numbers(row: &str) -> Vec<i64> {
    row.split('|').map(|value| value.parse().unwrap_or(i64::MIN)).collect()
}

/// One snapshot must hold every transfer that was acknowledged before it, and balances to match.
pub fn audit(visitor: &mut Visitor<'_>) -> Step {
    let world = visitor.world;
    let mut missing: Vec<_> =
        world.model().bank.0.iter().map(|it| it.fate == Fate::Committed).collect();
    // Before the snapshot: a table that is rewritten meanwhile does not keep to older ones.
    visitor.run("begin isolation level repeatable read; lock accounts, transfers, rota in access share mode")?;
    let mut balances: BTreeMap<_, _> = (0..ACCOUNTS as i64).map(|id| (id, 0)).collect();
    for row in visitor.rows("select id, source, target, amount from transfers")? {
        let values = numbers(&row);
        world.model().bank.witness(values[0] as usize, &values[1..])?;
        missing.get_mut(values[0] as usize).into_iter().for_each(|it| *it = false);
        *balances.entry(values[1]).or_default() -= values[3];
        *balances.entry(values[2]).or_default() += values[3];
    }
    let lost = missing.iter().position(|&it| it);
    require(lost.is_none(), || format!("transfer {lost:?} is lost"))?;
    let expected: Vec<_> = balances.iter().map(|(id, sum)| format!("{id}|{sum}")).collect();
    for (scan, condition) in [("on", "true"), ("off", "balance > -1000000"), ("off", "id >= 0")] {
        let found = visitor.rows(&format!(
            "set local enable_seqscan = {scan};
             select id, balance from accounts where {condition} order by id + 0"
        ))?;
        require(found == expected, || format!("where {condition}: {found:?}, not {expected:?}"))?;
    }
    let on_call = visitor.number("select count(*) from rota where on_call")?;
    require(on_call > 0, || "nobody is on call".into())?;
    visitor.run("commit")
}
