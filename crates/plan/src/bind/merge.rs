//! MERGE.

use plimsoll_base::{Error, Result, SqlState};

use plimsoll_catalog::Rights;
use plimsoll_syntax::ast::{self, MergeMatch};
use plimsoll_types::Type;

use super::{
    Binder, Clause, Query, Writes,
    insert::Destination,
    scope::Sight,
    syntax_error,
    written::{Verb, Written},
};
use crate::{Action, Expr, JoinKind, Merge, MergeAction, MergeClause, Scan, walk::NOWHERE};

impl Binder<'_> {
    pub(super) fn merge(&mut self, merge: &ast::Merge<'_>) -> Result<Query> {
        self.facts.writes = Some("MERGE");
        if merge.with.is_some_and(|with| with.recursive) {
            return Err(syntax_error(
                "WITH RECURSIVE is not supported for MERGE statement",
                NOWHERE,
            ));
        }
        for (index, clause) in merge.clauses.iter().enumerate() {
            if merge.clauses[..index]
                .iter()
                .any(|it| it.when == clause.when && it.condition.is_none())
            {
                let message = "unreachable WHEN clause specified after unconditional WHEN clause";
                return Err(syntax_error(message, NOWHERE));
            }
        }
        self.with(merge.with, |this| this.merge_body(merge))
    }

    fn merge_body(&mut self, merge: &ast::Merge<'_>) -> Result<Query> {
        let written = self.open_target(&merge.table, Verb::Merge)?;
        let (table, alias) = (&written.table, written.alias.as_str());
        let mut marker = Vec::new();
        let source_present = self.work.assign(Expr::boolean(true), &mut marker)?;
        let source = self.range_list(None, std::slice::from_ref(&merge.source))?.project(marker);
        if self.level().items.last().is_some_and(|item| item.name_visible && item.name == alias) {
            return Err(Error::new(
                SqlState::DUPLICATE_ALIAS,
                format!("name \"{alias}\" specified more than once"),
            )
            .detail("The name is used both as MERGE target table and data source."));
        }
        let (scan, old) = self.scan_target(&written)?;
        let on = self.within(Clause::JoinOn, |this| this.condition(&merge.on, "JOIN/ON"))?;
        let clauses = merge.clauses.iter().map(|clause| self.merge_clause(clause, &written, &old));
        let clauses: Vec<_> = clauses.collect::<Result<_>>()?;
        self.set_sight(0, Sight::Always);

        let mut source_slots: Vec<_> = source.defined().into_iter().collect();
        source_slots.sort_unstable();
        let has = |when| clauses.iter().any(|clause| clause.when == when);
        let condition = self.copy(&on)?;
        let rel = match (has(MergeMatch::NotMatchedByTarget), has(MergeMatch::NotMatchedBySource)) {
            (false, false) => source.join(JoinKind::Inner, scan, condition),
            (true, false) => source.join(JoinKind::Left, scan, condition),
            (false, true) => scan.join(JoinKind::Left, source, condition),
            (true, true) => source.join(JoinKind::Full, scan, condition),
        };
        let target = self.target(table, Writes { new_rows: true, old_rows: true })?;
        let performed = self.work.new_slot(Type::TEXT)?;
        let action = Merge {
            old: old.clone(),
            source_present,
            source: source_slots,
            on,
            clauses,
            performed,
        };
        self.modify(
            rel,
            target,
            Action::Merge(Box::new(action)),
            &written,
            Some(old),
            merge.returning,
        )
    }

    /// A clause sees only the sides of the join that its rows have. The target is the last item.
    fn merge_clause(
        &mut self,
        clause: &ast::MergeClause<'_>,
        written: &Written,
        old: &Scan,
    ) -> Result<MergeClause> {
        let unless = |missing| if clause.when == missing { Sight::Never } else { Sight::Always };
        let last = self.level().items.len() - 1;
        self.set_sight(0, unless(MergeMatch::NotMatchedBySource));
        self.set_sight(last, unless(MergeMatch::NotMatchedByTarget));
        let condition = self.within(Clause::MergeWhen, |this| {
            clause.condition.map(|it| this.condition(it, "WHEN")).transpose()
        })?;
        match clause.action {
            ast::MergeAction::Nothing => self.need_to_write(written, Rights::SELECT, &[]),
            ast::MergeAction::Delete => self.need_to_write(written, Rights::DELETE, &[]),
            ast::MergeAction::Update(_) | ast::MergeAction::Insert { .. } => {}
        }
        let action = match clause.action {
            ast::MergeAction::Nothing => MergeAction::Nothing,
            ast::MergeAction::Delete => MergeAction::Delete,
            ast::MergeAction::Update(set) => MergeAction::Update(self.set_list(written, old, set)?),
            ast::MergeAction::Insert { columns, overriding, values } => {
                let destination = Destination::new(written, columns, overriding)?;
                let given =
                    self.within(Clause::Values, |this| this.insert_row(&destination, values))?;
                MergeAction::Insert(self.complete_row(&destination, given)?)
            }
        };
        Ok(MergeClause { when: clause.when, condition, action })
    }
}
