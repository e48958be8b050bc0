//! Work that changes no row: vacuum, index builds, checkpoints, the limit, a query that spills.

use plimsoll_base::SqlState;

use super::world::{Step, Visitor, require};

pub fn perform(visitor: &mut Visitor<'_>) -> Step {
    let shelves = visitor.world.model().shelves.len();
    let (own, any) = (visitor.number, visitor.random.usize(..shelves));
    let table = match visitor.random.u8(..3) {
        0 => visitor.choose(&["accounts", "transfers", "versions"]).to_owned(),
        _ => format!("shelf{any}"),
    };
    match visitor.random.u8(..12) {
        0..4 => {
            let how = visitor.choose(&["", "", "freeze", "analyze", "full", "(parallel 2)"]);
            visitor.run(&format!("vacuum {how} {table}"))
        }
        4 => {
            let how = visitor.choose(&["", "freeze"]);
            visitor.run(&format!("vacuum {how}"))
        }
        5..8 => visitor.run("checkpoint"),
        8 => {
            visitor.run(&format!("drop index if exists shelf{own}_v"))?;
            visitor.run(&format!("create index concurrently shelf{own}_v on shelf{own} (v)"))
        }
        9 => {
            let megabytes = visitor.random.u8(32..=48);
            visitor.run(&format!("alter system set memory_limit = '{megabytes}MB'"))?;
            visitor.run("select pg_reload_conf()")
        }
        10 => match visitor.rows("insert into versions values (0, -1)") {
            Err(error) if error.state == SqlState::UNIQUE_VIOLATION => Ok(()),
            other => require(other.map(|_| false)?, || "a key was stored twice".into()),
        },
        _ => {
            let work_mem = visitor.choose(&["'64kB'", "default"]);
            let sum = visitor.number(&format!(
                "set work_mem to {work_mem};
                 with t as materialized (select n, lpad(n::text, 200) s from generate_series(1, 800) n)
                 select sum(a.n) from (select * from t order by s desc offset 300) a join t b using (s)"
            ))?;
            require(sum == 500 * 501 / 2, || format!("a spilled join summed to {sum}"))
        }
    }
}
