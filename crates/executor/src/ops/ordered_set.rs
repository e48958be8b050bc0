//! The aggregates that are computed from a group's rows in sorted order.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::{Arena, Buffer, ChargedVec};
use plimsoll_plan::{AggregateCall, OrderedSet};
use plimsoll_spill::Sorted;
use plimsoll_types::{Call, Datum, Type, array, resolve_operator, to_text};

use crate::codec;
use crate::eval::elements;
use crate::frame::BufferId;
use crate::machine::{Machine, key_order};

/// A group's rows. Each holds the first sort key's value, unless the call is hypothetical.
pub(super) struct Group {
    pub sorted: Sorted,
    pub rows: u64,
}

fn value_of(row: &[u8]) -> Result<Datum<'_>> {
    codec::read(&mut plimsoll_base::codec::Reader::new(row))
}

impl Group {
    /// Puts the call's result in its slot, with its bytes appended to `buffer`.
    pub fn finish(
        mut self,
        node: &AggregateCall,
        kind: OrderedSet,
        buffer: BufferId,
        m: &mut Machine,
    ) -> Result<()> {
        let arena = Arena::new(m.account());
        let value = match kind {
            OrderedSet::Mode => self.mode(&arena, m)?,
            OrderedSet::PercentileDisc | OrderedSet::PercentileCont => {
                self.percentiles(node, kind == OrderedSet::PercentileCont, &arena, m)?
            }
            _ => self.rank(node, kind, m)?,
        };
        m.frame().put(buffer, node.output, value)
    }

    /// The first value of the first of the longest runs.
    fn mode<'a>(&mut self, arena: &'a Arena, m: &Machine) -> Result<Datum<'a>> {
        let [mut last, mut first, mut best] = [(); 3].map(|()| Buffer::new(m.account()));
        let (mut run, mut longest) = (0u64, 0);
        while let Some((key, row)) = self.sorted.next_row()? {
            m.waiter.poll()?;
            if *key != *last {
                for (kept, bytes) in [(&mut last, key), (&mut first, row)] {
                    kept.clear();
                    kept.extend_from_slice(bytes)?;
                }
                run = 0;
            }
            run += 1;
            // The run's first value is taken once, when the run takes the lead.
            if run > longest && !first.is_empty() {
                std::mem::swap(&mut first, &mut best);
                first.clear();
            }
            longest = longest.max(run);
        }
        if longest == 0 { Ok(Datum::Null) } else { value_of(arena.copy_slice(&best)?) }
    }

    fn rank(
        &mut self,
        node: &AggregateCall,
        kind: OrderedSet,
        m: &mut Machine,
    ) -> Result<Datum<'static>> {
        let (mut own, mut last) = (Buffer::new(m.account()), Buffer::new(m.account()));
        for (value, (_, direction)) in node.args.iter().zip(&node.order) {
            m.push_key(value, key_order(*direction), &mut own)?;
        }
        let mut before = 0i64;
        while let Some((key, _)) = self.sorted.next_row()? {
            m.waiter.poll()?;
            let order = key.cmp(&own);
            if order.is_gt() || order.is_eq() && kind != OrderedSet::CumeDist {
                break;
            }
            if kind == OrderedSet::DenseRank {
                if *key == *last {
                    continue;
                }
                last.clear();
                last.extend_from_slice(key)?;
            }
            before += 1;
        }
        Ok(match kind {
            OrderedSet::PercentRank => Datum::Float(before as f64 / self.rows.max(1) as f64),
            OrderedSet::CumeDist => Datum::Float((before + 1) as f64 / (self.rows + 1) as f64),
            _ => Datum::Int(before + 1),
        })
    }

    /// One percentile, or an array of them in the shape of the array of fractions.
    fn percentiles<'a, 'm: 'a>(
        &mut self,
        node: &AggregateCall,
        continuous: bool,
        arena: &'a Arena,
        m: &mut Machine<'m>,
    ) -> Result<Datum<'a>> {
        let (argument, ty) = (&node.args[0], node.order[0].0.ty);
        let call = Call::new(arena, m.context);
        let (given, list) = match m.eval(argument)? {
            Datum::Null => return Ok(Datum::Null),
            Datum::Bytes(_) if self.rows == 0 => return Ok(Datum::Null),
            Datum::Bytes(bytes) => (None, Some(elements(argument.ty, arena.copy_slice(bytes)?)?.1)),
            fraction => (Some(Datum::Float(fraction.float())), None),
        };
        // For each fraction: the rows that it lies between, how far along, and its own place.
        let (mut wanted, mut results) =
            (ChargedVec::new(m.account()), ChargedVec::new(m.account()));
        for fraction in given.into_iter().chain(list.iter().flat_map(|list| list.iter())) {
            if !fraction.is_null() {
                let at = self.place(&call, fraction.float(), continuous)?;
                wanted.push((at.floor() as u64, at.fract(), results.len()))?;
            }
            results.push(Datum::Null)?;
        }
        if self.rows == 0 {
            return Ok(Datum::Null);
        }
        wanted.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        // The last two rows read.
        let ([mut earlier, mut later], mut read) = ([(); 2].map(|()| Buffer::new(m.account())), 0);
        for &(row, part, place) in wanted.iter() {
            while read <= row + u64::from(part > 0.0) {
                m.waiter.poll()?;
                let Some((_, bytes)) = self.sorted.next_row()? else { break };
                std::mem::swap(&mut earlier, &mut later);
                later.clear();
                later.extend_from_slice(bytes)?;
                read += 1;
            }
            let last = value_of(arena.copy_slice(&later)?)?;
            results[place] = match part > 0.0 {
                true => between(&call, ty, value_of(arena.copy_slice(&earlier)?)?, last, part)?,
                false => last,
            };
        }
        match list {
            Some(list) => array::build_shaped(arena, ty, list.dims(), results.iter().copied()),
            None => Ok(results[0]),
        }
    }

    /// The row, from 0, that `fraction` of the way through the group falls on or after.
    fn place(&self, call: &Call, fraction: f64, continuous: bool) -> Result<f64> {
        if !(0.0..=1.0).contains(&fraction) {
            let shown = to_text(call, Type::FLOAT8, Datum::Float(fraction))?.str();
            let message = format!("percentile value {shown} is not between 0 and 1");
            return Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message));
        }
        let rows = self.rows as f64;
        Ok(if continuous {
            fraction * (rows - 1.0)
        } else {
            (fraction * rows).ceil().max(1.0) - 1.0
        })
    }
}

/// The float or interval that lies `part` of the way from `low` to `high`.
fn between<'a>(
    call: &Call<'a>,
    ty: Type,
    low: Datum<'a>,
    high: Datum<'a>,
    part: f64,
) -> Result<Datum<'a>> {
    if ty == Type::FLOAT8 {
        return Ok(Datum::Float(low.float() + part * (high.float() - low.float())));
    }
    let apply = |symbol, arg_types: &'static [Type], args: [Datum<'a>; 2]| {
        let function = resolve_operator(symbol, arg_types)?.function;
        function.call(&Call { arg_types, result: ty, ..*call }, &args)
    };
    let distance = apply("-", &[Type::INTERVAL, Type::INTERVAL], [high, low])?;
    let step = apply("*", &[Type::INTERVAL, Type::FLOAT8], [distance, Datum::Float(part)])?;
    apply("+", &[Type::INTERVAL, Type::INTERVAL], [step, low])
}
