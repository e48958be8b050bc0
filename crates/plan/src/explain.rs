//! The text of EXPLAIN: our nodes, in PostgreSQL's words where it has the same ones.

use plimsoll_base::Result;
use plimsoll_memory::Charge;
use plimsoll_syntax::quote_identifier;

use crate::{
    Action, Assignment, Branch, ExplainOptions, Expr, JoinKind, Modify, Node, NodeKind, Op, Plan,
    Planner, Scan, Slot, SortKey, Style, deparse::Printer,
};

struct Explainer<'p, 'a> {
    plan: &'p Plan,
    planner: Planner<'a>,
    options: ExplainOptions,
    printer: Printer<'a>,
    /// Several relations are read, so columns are qualified outside their own scans.
    qualify: bool,
    lines: Vec<String>,
    charge: Charge,
}

type Details = Vec<(&'static str, String)>;

pub(crate) fn explain(
    planner: Planner<'_>,
    plan: &Plan,
    options: ExplainOptions,
) -> Result<Vec<String>> {
    let others =
        plan.subqueries.iter().map(|it| &it.node).chain(plan.ctes.iter().map(|it| &it.node));
    let qualify = others.chain([&plan.root]).map(count_sources).sum::<usize>() > 1;
    let (printer, charge) = (Printer::new(planner, Style::Display), Charge::new(planner.account));
    let mut explainer =
        Explainer { plan, planner, options, printer, qualify, lines: Vec::new(), charge };
    explainer.name_values(&plan.setup)?;
    explainer.name_tree(&plan.root)?;
    explainer.node(&plan.root, 0)?;
    Ok(explainer.lines)
}

fn count_sources(root: &Node) -> usize {
    let (mut waiting, mut count) = (vec![root], 0);
    while let Some(node) = waiting.pop() {
        let children = node.children();
        count += usize::from(match node.kind {
            NodeKind::Unit => false,
            NodeKind::Expand { .. } => true,
            _ => children.is_empty(),
        });
        waiting.extend(children);
    }
    count
}

fn scan_of(node: &Node) -> Option<&Scan> {
    match &node.kind {
        NodeKind::SeqScan(scan) | NodeKind::TidScan { scan, .. } => Some(scan),
        NodeKind::IndexScan(it) => Some(&it.scan),
        _ => None,
    }
}

fn on(name: &str, alias: &str) -> String {
    let alias = if alias == name { String::new() } else { format!(" {}", quote_identifier(alias)) };
    format!("on {}{alias}", quote_identifier(name))
}

impl Explainer<'_, '_> {
    fn line(&mut self, indent: usize, text: &str) -> Result<()> {
        self.charge.grow(indent + text.len() + 3 * size_of::<String>())?;
        self.lines.push(" ".repeat(indent) + text);
        Ok(())
    }

    fn name_scan(&mut self, scan: &Scan, qualify: bool) {
        let qualifier = qualify.then_some(scan.alias.as_str());
        self.printer.name_columns(&scan.table, scan.columns.iter().copied(), qualifier);
        scan.system.iter().for_each(|it| self.printer.name(it.1, qualifier, it.0.name()));
    }

    fn name_values(&mut self, assignments: &[Assignment]) -> Result<()> {
        for Assignment { slot, value } in assignments {
            // Naming a value does not show it, so its subqueries wait for the node that runs them.
            let known = self.printer.subqueries.len();
            let text = self.printer.print(value)?;
            self.printer.subqueries.truncate(known);
            self.printer.names.insert(*slot, text);
        }
        Ok(())
    }

    fn name_like(&mut self, slots: impl IntoIterator<Item = (Slot, Slot)>) -> Result<()> {
        for (slot, model) in slots {
            let name = self.printer.slot(model)?;
            self.printer.names.insert(slot, name);
        }
        Ok(())
    }

    fn name_by_branch(&mut self, columns: &[Slot], first: &Branch) -> Result<()> {
        self.name_like(columns.iter().copied().zip(first.columns.iter().copied()))
    }

    /// Gives a text to every slot that the tree fills.
    fn name_tree(&mut self, node: &Node) -> Result<()> {
        self.planner.account.check_stack()?;
        if let NodeKind::With { ctes, .. } = &node.kind {
            ctes.iter().try_for_each(|id| self.name_tree(&self.plan.ctes[id.0 as usize].node))?;
        }
        node.children().into_iter().try_for_each(|child| self.name_tree(child))?;
        self.name_outputs(node, self.qualify)
    }

    fn name_outputs(&mut self, node: &Node, qualify: bool) -> Result<()> {
        if let Some(scan) = scan_of(node) {
            self.name_scan(scan, qualify);
        }
        match &node.kind {
            NodeKind::Project { assignments, .. } => self.name_values(assignments)?,
            NodeKind::Values { columns, .. } => {
                for (number, &slot) in (1..).zip(columns) {
                    self.printer.name(
                        slot,
                        qualify.then_some("*VALUES*"),
                        &format!("column{number}"),
                    );
                }
            }
            NodeKind::VirtualScan { relation, alias, columns, .. } => {
                if let Some(crate::Source::Virtual(table)) =
                    self.planner.schema.relation_by_oid(*relation, None)?
                {
                    for &(position, slot) in columns {
                        self.printer.name(
                            slot,
                            qualify.then_some(alias),
                            table.columns[position].0,
                        );
                    }
                }
            }
            NodeKind::CteScan { cte, alias, columns }
            | NodeKind::WorkTableScan { cte, alias, columns } => {
                for &(position, slot) in columns {
                    let name = &self.plan.ctes[cte.0 as usize].column_names[position];
                    self.printer.name(slot, qualify.then_some(alias), name);
                }
            }
            NodeKind::Expand { calls, ordinality, alias, .. } => {
                let qualifier = (qualify && !alias.is_empty()).then_some(alias.as_str());
                for call in calls {
                    let plain = if alias.is_empty() { call.function.name } else { alias };
                    for (index, &slot) in call.columns.iter().enumerate() {
                        self.printer.name(
                            slot,
                            qualifier,
                            call.function.columns.get(index).map_or(plain, |it| it.0),
                        );
                    }
                }
                ordinality
                    .iter()
                    .for_each(|&slot| self.printer.name(slot, qualifier, "ordinality"));
            }
            NodeKind::Aggregate(it) => {
                for call in &it.calls {
                    let args = if call.args.is_empty() {
                        "*".into()
                    } else {
                        self.printer.list(&call.args)?
                    };
                    let distinct = if call.distinct { "DISTINCT " } else { "" };
                    self.printer
                        .names
                        .insert(call.output, format!("{}({distinct}{args})", call.function.name));
                }
            }
            NodeKind::Window(it) => {
                for call in &it.calls {
                    let text = format!(
                        "{}({}) OVER (?)",
                        call.function.name(),
                        self.printer.list(&call.args)?
                    );
                    self.printer.names.insert(call.output, text);
                }
            }
            NodeKind::Append { branches, columns } => self.name_by_branch(columns, &branches[0])?,
            NodeKind::SetOp(it) => self.name_by_branch(&it.columns, &it.left)?,
            NodeKind::RecursiveUnion(it) => self.name_by_branch(&it.columns, &it.initial)?,
            NodeKind::Modify(it) => {
                let table = &it.target.table;
                self.printer.name_columns(table, it.target.row.iter().copied().enumerate(), None);
                if let Action::Insert { on_conflict: Some(conflict), .. } = &it.action
                    && let Some(update) = &conflict.update
                {
                    self.name_scan(&update.existing, true);
                    self.printer.name_columns(
                        table,
                        update.excluded.iter().copied(),
                        Some("excluded"),
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Prints a node whose name starts in column `indent`, and all below it.
    fn node(&mut self, mut node: &Node, indent: usize) -> Result<()> {
        self.planner.account.check_stack()?;
        // Projections and WITH are not steps to a reader, so they go with the node below.
        let (top, mut passed) = (node, Vec::new());
        while let NodeKind::Project { input, .. } | NodeKind::With { input, .. } = &node.kind {
            passed.push(node);
            node = input;
        }
        let is_scan = node.children().is_empty();
        if is_scan {
            self.name_outputs(node, false)?;
        }
        let (mut title, mut details) = self.describe(node)?;
        for filter in
            [node].into_iter().chain(passed.iter().rev().copied()).flat_map(|it| &it.filter)
        {
            details.push(("Filter", self.printer.print(filter)?));
        }
        if is_scan {
            self.name_outputs(node, self.qualify)?;
        }
        if self.options.costs {
            let Node { cost, rows, width, .. } = top;
            title += &format!(
                "  (cost={:.2}..{:.2} rows={rows:.0} width={width:.0})",
                cost.startup, cost.total
            );
        }
        match indent.checked_sub(4) {
            Some(arrow) => self.line(arrow, &format!("->  {title}"))?,
            None => self.line(0, &title)?,
        }
        details
            .iter()
            .try_for_each(|(label, text)| self.line(indent + 2, &format!("{label}: {text}")))?;
        let mut runs = Vec::new();
        for passed in passed.iter().chain([&node]) {
            if let NodeKind::With { ctes, .. } = &passed.kind {
                for cte in ctes.iter().map(|id| &self.plan.ctes[id.0 as usize]) {
                    self.line(indent + 2, &format!("CTE {}", cte.name))?;
                    self.node(&cte.node, indent + 8)?;
                }
            }
            runs.extend(exprs_of(passed));
        }
        self.children(node, indent)?;
        runs.into_iter().try_for_each(|expr| self.subqueries(expr, indent))
    }

    fn children(&mut self, node: &Node, indent: usize) -> Result<()> {
        let buffer = match &node.kind {
            NodeKind::HashJoin(_) => Some("Hash"),
            NodeKind::NestedLoop(join) if join.materialize => Some("Materialize"),
            NodeKind::Expand { input, .. } | NodeKind::Gate { input, .. }
                if matches!(input.kind, NodeKind::Unit) && input.filter.is_none() =>
            {
                return Ok(());
            }
            _ => None,
        };
        for (index, child) in node.children().into_iter().enumerate() {
            match buffer.filter(|_| index == 1) {
                Some(buffer) => {
                    self.line(indent + 2, &format!("->  {buffer}"))?;
                    self.node(child, indent + 12)?;
                }
                None => self.node(child, indent + 6)?,
            }
        }
        Ok(())
    }

    /// Prints the subqueries that `expr` runs.
    fn subqueries(&mut self, expr: &Expr, indent: usize) -> Result<()> {
        if let Op::Subquery(id) = expr.op {
            self.printer.print(expr)?;
            let number = self.printer.subqueries.iter().position(|&it| it == id).unwrap_or(0) + 1;
            let subquery = &self.plan.subqueries[id.0 as usize];
            for (&input, arg) in subquery.inputs.iter().zip(&expr.args) {
                let text = self.printer.print(arg)?;
                self.printer.names.insert(input, text);
            }
            self.line(indent + 2, &format!("SubPlan {number}"))?;
            self.name_tree(&subquery.node)?;
            self.node(&subquery.node, indent + 8)?;
        }
        expr.args.iter().try_for_each(|arg| self.subqueries(arg, indent))
    }

    fn slots(&mut self, slots: &[Slot]) -> Result<String> {
        Ok(slots
            .iter()
            .map(|&slot| self.printer.slot(slot))
            .collect::<Result<Vec<_>>>()?
            .join(", "))
    }

    fn sort_key(&mut self, key: &SortKey) -> Result<String> {
        let suffix = match (key.direction.descending, key.direction.nulls_first) {
            (false, false) => "",
            (false, true) => " NULLS FIRST",
            (true, true) => " DESC",
            (true, false) => " DESC NULLS LAST",
        };
        Ok(self.printer.slot(key.slot)? + suffix)
    }

    fn conjunction(terms: Vec<String>) -> String {
        if terms.len() == 1 { terms.concat() } else { format!("({})", terms.join(" AND ")) }
    }

    #[inline(never)]
    fn describe(&mut self, node: &Node) -> Result<(String, Details)> {
        let mut details = Details::new();
        let join_name = |kind| match kind {
            JoinKind::Inner => "",
            JoinKind::Left => " Left",
            JoinKind::Full => " Full",
            JoinKind::Semi => " Semi",
            JoinKind::Anti => " Anti",
        };
        let mut join_filter = None;
        let title = match &node.kind {
            NodeKind::Unit | NodeKind::Project { .. } | NodeKind::With { .. } => "Result".into(),
            NodeKind::Values { .. } => "Values Scan on \"*VALUES*\"".into(),
            NodeKind::Feed { .. } => "Copy Input".into(),
            NodeKind::SeqScan(scan) => format!("Seq Scan {}", on(&scan.table.name, &scan.alias)),
            NodeKind::TidScan { scan, address } => {
                details.push(("TID Cond", format!("(ctid = {})", self.printer.print(address)?)));
                format!("Tid Scan {}", on(&scan.table.name, &scan.alias))
            }
            NodeKind::IndexScan(it) => {
                let table = &it.scan.table;
                self.printer.name_columns(table, it.key_columns.iter().copied(), None);
                let terms = it
                    .conditions
                    .iter()
                    .map(|term| self.printer.print(term))
                    .collect::<Result<Vec<_>>>()?;
                details
                    .extend((!terms.is_empty()).then(|| ("Index Cond", Self::conjunction(terms))));
                let (index, backward) =
                    (&table.indexes[it.index].name, if it.backward { " Backward" } else { "" });
                format!(
                    "Index Scan{backward} using {} {}",
                    quote_identifier(index),
                    on(&table.name, &it.scan.alias)
                )
            }
            NodeKind::VirtualScan { name, alias, .. } => {
                format!("Catalog Scan {}", on(name, alias))
            }
            NodeKind::Expand { calls, alias, .. } => match &calls[..] {
                _ if alias.is_empty() => "ProjectSet".into(),
                [call] => format!("Function Scan {}", on(call.function.name, alias)),
                _ => format!("Function Scan {}", on(alias, alias)),
            },
            NodeKind::Gate { condition, .. } => {
                details.push(("One-Time Filter", self.printer.print(condition)?));
                "Result".into()
            }
            NodeKind::NestedLoop(join) => {
                join_filter = join.condition.as_ref();
                let suffix = if join.kind == JoinKind::Inner { "" } else { " Join" };
                format!("Nested Loop{}{suffix}", join_name(join.kind))
            }
            NodeKind::HashJoin(join) => {
                let mut terms = Vec::new();
                for (outer, inner) in join.outer_keys.iter().zip(&join.inner_keys) {
                    terms.push(format!(
                        "({} = {})",
                        self.printer.print(outer)?,
                        self.printer.print(inner)?
                    ));
                }
                details
                    .extend((!terms.is_empty()).then(|| ("Hash Cond", Self::conjunction(terms))));
                join_filter = join.condition.as_ref();
                format!("Hash{} Join", join_name(join.kind))
            }
            NodeKind::MergeJoin(join) => {
                let mut terms = Vec::new();
                for (&outer, &inner) in join.outer_keys.iter().zip(&join.inner_keys) {
                    let (outer, inner) = (self.printer.slot(outer)?, self.printer.slot(inner)?);
                    terms.push(format!("({outer} = {inner})"));
                }
                details.push(("Merge Cond", Self::conjunction(terms)));
                join_filter = join.condition.as_ref();
                format!("Merge{} Join", join_name(join.kind))
            }
            NodeKind::Aggregate(it) if it.keys.is_empty() => "Aggregate".into(),
            NodeKind::Aggregate(it) => {
                details.push(("Group Key", self.slots(&it.keys)?));
                if it.sorted { "GroupAggregate" } else { "HashAggregate" }.into()
            }
            NodeKind::Window(_) => "WindowAgg".into(),
            NodeKind::Sort { keys, .. } => {
                let keys = keys.iter().map(|key| self.sort_key(key)).collect::<Result<Vec<_>>>()?;
                details.push(("Sort Key", keys.join(", ")));
                "Sort".into()
            }
            NodeKind::Unique { .. } => "Unique".into(),
            NodeKind::Limit { .. } => "Limit".into(),
            NodeKind::Append { .. } => "Append".into(),
            NodeKind::SetOp(it) => {
                format!(
                    "SetOp {}{}",
                    if it.except { "Except" } else { "Intersect" },
                    if it.all { " All" } else { "" }
                )
            }
            NodeKind::CteScan { cte, alias, .. } => {
                format!("CTE Scan {}", on(&self.plan.ctes[cte.0 as usize].name, alias))
            }
            NodeKind::WorkTableScan { cte, alias, .. } => {
                format!("WorkTable Scan {}", on(&self.plan.ctes[cte.0 as usize].name, alias))
            }
            NodeKind::RecursiveUnion(_) => "Recursive Union".into(),
            NodeKind::LockRows(_) => "LockRows".into(),
            NodeKind::Modify(it) => self.describe_change(it, &mut details)?,
        };
        if let Some(condition) = join_filter {
            details.push(("Join Filter", self.printer.print(condition)?));
        }
        Ok((title, details))
    }

    fn describe_change(&mut self, modify: &Modify, details: &mut Details) -> Result<String> {
        let table = &modify.target.table;
        let (verb, alias) = match &modify.action {
            Action::Insert { on_conflict, .. } => {
                if let Some(conflict) = on_conflict {
                    let resolution = if conflict.update.is_some() { "UPDATE" } else { "NOTHING" };
                    details.push(("Conflict Resolution", resolution.into()));
                    let names: Vec<_> =
                        conflict.arbiters.iter().map(|&it| &*table.indexes[it].name).collect();
                    details.extend(
                        (!names.is_empty()).then(|| ("Conflict Arbiter Indexes", names.join(", "))),
                    );
                    if let Some(condition) =
                        conflict.update.as_ref().and_then(|it| it.condition.as_ref())
                    {
                        details.push(("Conflict Filter", self.printer.print(condition)?));
                    }
                }
                ("Insert", &table.name)
            }
            Action::Update { old, .. } => ("Update", &old.scan.alias),
            Action::Delete { old } => ("Delete", &old.scan.alias),
            Action::Merge(merge) => ("Merge", &merge.old.alias),
        };
        Ok(format!("{verb} {}", on(&table.name, alias)))
    }
}

/// The expressions of one node in which subqueries are usually found.
fn exprs_of(node: &Node) -> Vec<&Expr> {
    let mut exprs: Vec<_> = match &node.kind {
        NodeKind::Values { cells, .. } => cells.iter().filter(|it| it.has_subquery()).collect(),
        NodeKind::IndexScan(it) => it.conditions.iter().collect(),
        NodeKind::TidScan { address: expr, .. } | NodeKind::Gate { condition: expr, .. } => {
            vec![expr]
        }
        NodeKind::Expand { calls, .. } => calls.iter().flat_map(|call| &call.args).collect(),
        NodeKind::Project { assignments, .. } => assignments.iter().map(|it| &it.value).collect(),
        NodeKind::NestedLoop(join) => join.condition.iter().collect(),
        NodeKind::MergeJoin(join) => join.condition.iter().collect(),
        NodeKind::HashJoin(join) => {
            join.outer_keys.iter().chain(&join.inner_keys).chain(&join.condition).collect()
        }
        NodeKind::Aggregate(it) => {
            it.calls.iter().flat_map(|call| call.args.iter().chain(&call.filter)).collect()
        }
        NodeKind::Window(it) => {
            it.calls.iter().flat_map(|call| call.args.iter().chain(&call.filter)).collect()
        }
        NodeKind::Limit { count, offset, .. } => count.iter().chain(offset).collect(),
        NodeKind::Modify(it) => match &it.action {
            Action::Insert { values, .. } => values.iter().collect(),
            Action::Update { set, .. } => set.iter().map(|it| &it.1).collect(),
            Action::Delete { .. } | Action::Merge(_) => Vec::new(),
        },
        _ => Vec::new(),
    };
    exprs.extend(&node.filter);
    exprs
}
