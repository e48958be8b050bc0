//! Which conflicts make a dangerous structure, and who fails for it.
//!
//! The structure is `first -> pivot -> last`, where `last` commits before the other two, and before
//! `first`'s snapshot if `first` is read-only. The pivot fails where it still can: run again, it
//! sees `last`'s writes and cannot fail the same way.

use std::fmt::Display;

use plimsoll_base::{Error, Result, SqlState, Xid};

use super::graph::{Graph, Node, Tick};

#[cold]
fn failure(reason: impl Display) -> Error {
    let message = "could not serialize access due to read/write dependencies among transactions";
    Error::new(SqlState::SERIALIZATION_FAILURE, message)
        .detail(format!("Reason code: Canceled on {reason}."))
        .hint("The transaction might succeed if retried.")
}

#[cold]
pub(super) fn pivot_failure(during: &str) -> Error {
    failure(format_args!("identification as a pivot, during {during}"))
}

/// Whether a transaction prepared at `prepared` is early enough to be `last` to this `first`.
fn precedes(prepared: Tick, first: &Node) -> bool {
    prepared != Tick::NEVER
        && prepared <= first.committed
        && (!first.read_only || prepared <= first.snapshot)
}

impl Graph {
    /// `reader` has met a change by `writer` that its snapshot does not show.
    pub fn read_past(&mut self, reader: Tick, writer: Tick) -> Result<()> {
        let (me, other) = (&self.nodes[&reader], &self.nodes[&writer]);
        if reader == writer || other.is_doomed() {
            return Ok(());
        }
        if other.summary_out {
            if other.is_prepared() {
                return Err(failure("conflict out to old pivot"));
            }
            self.doom(writer);
            return Ok(());
        }
        if me.read_only && other.is_committed() && me.snapshot < other.earliest_out {
            return Ok(());
        }
        self.add_conflict(reader, writer, reader)
    }

    /// The same, where all that is left of the writer is its `earliest_out`.
    pub fn read_past_summarised(
        &mut self,
        reader: Tick,
        xid: Xid,
        earliest_out: Tick,
    ) -> Result<()> {
        let me = self.node(reader);
        if precedes(earliest_out, me) {
            return Err(failure(format_args!("conflict out to old pivot {xid}")));
        }
        if me.summary_in || !me.conflicts_in.is_empty() {
            return Err(failure(format_args!(
                "identification as a pivot, with conflict out to old committed transaction {xid}"
            )));
        }
        me.summary_out = true;
        Ok(())
    }

    /// Whether a lock of `reader`'s matters to a write by `writer`.
    pub fn overlaps(&self, reader: Tick, writer: Tick) -> bool {
        let node = &self.nodes[&reader];
        reader != writer && !node.is_doomed() && node.committed > writer
    }

    /// Records that `reader` comes before `writer`, as found by `actor`, which is one of the two.
    pub fn add_conflict(&mut self, reader: Tick, writer: Tick, actor: Tick) -> Result<()> {
        let (from, to) = (&self.nodes[&reader], &self.nodes[&writer]);
        let known = if from.conflicts_out.len() < to.conflicts_in.len() {
            from.conflicts_out.contains(&writer)
        } else {
            to.conflicts_in.contains(&reader)
        };
        if known {
            return Ok(());
        }
        if self.writer_is_pivot(from, to) || self.reader_is_pivot(from, to) {
            if actor == writer {
                return Err(pivot_failure("write"));
            }
            if to.is_prepared() {
                let xid = to.xid.map_or(0, Xid::number);
                return Err(failure(format_args!("conflict out to pivot {xid}, during read")));
            }
            self.doom(writer);
        }
        if reader == Tick::SUMMARY {
            self.node(writer).summary_in = true;
        } else if self.has_room_for_conflict() {
            self.link(reader, writer);
        } else {
            return Err(failure("having no room to record a conflict"));
        }
        Ok(())
    }

    fn writer_is_pivot(&self, reader: &Node, writer: &Node) -> bool {
        let mut lasts = writer.conflicts_out.iter().map(|last| self.nodes[last].prepared);
        writer.summary_out
            || writer.earliest_out != Tick::NEVER
            || lasts.any(|prepared| prepared <= writer.committed && precedes(prepared, reader))
    }

    fn reader_is_pivot(&self, reader: &Node, writer: &Node) -> bool {
        let mut firsts = reader.conflicts_in.iter().map(|first| &self.nodes[first]);
        writer.is_prepared()
            && !reader.read_only
            && (reader.summary_in
                || firsts.any(|first| !first.is_doomed() && precedes(writer.prepared, first)))
    }

    /// The check before a commit, which dooms the pivots that `id` is `last` to.
    pub fn prepare(&mut self, id: Tick) -> Result<()> {
        let Some(me) = self.nodes.get(&id) else { return Ok(()) };
        if me.is_doomed() {
            return Err(pivot_failure("commit attempt"));
        }
        let is_live = |node: &Node| !node.is_committed() && !node.is_doomed();
        for pivot in me.conflicts_in.clone() {
            let node = &self.nodes[&pivot];
            let is_first =
                |first: &Tick| is_live(&self.nodes[first]) && !self.nodes[first].read_only;
            if is_live(node) && node.conflicts_in.iter().any(is_first) {
                if node.is_prepared() {
                    return Err(failure("commit attempt with conflict in from prepared pivot"));
                }
                self.doom(pivot);
            }
        }
        self.node(id).prepared = self.tick();
        Ok(())
    }
}
