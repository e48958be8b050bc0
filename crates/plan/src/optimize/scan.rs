//! Reading a table: by one path, or for an OR by one index scan for each of its arms.

use plimsoll_base::Result;

use super::{
    Optimizer,
    lower::{Built, Wanted},
    predict::Prediction,
};
use crate::{Branch, Cost, Expr, Node, NodeKind, Op, Scan, Test};

/// Each arm must also test all those before it.
const MAX_ARMS: usize = 32;

impl Optimizer<'_, '_> {
    pub(super) fn predict_scan(
        &self,
        scan: &Scan,
        conditions: &[&Expr],
        wanted: Wanted<'_>,
    ) -> Prediction {
        self.choose_scan(scan, conditions, wanted).1
    }

    /// The condition to split, if any, and the result.
    fn choose_scan(
        &self,
        scan: &Scan,
        conditions: &[&Expr],
        wanted: Wanted<'_>,
    ) -> (Option<usize>, Prediction) {
        let direct = self.access(scan, conditions, wanted).prediction;
        let width = self.scan_width(scan);
        let price = |it: &Prediction| self.price(it.stream(width), it.ordered, wanted);
        let mut best = (None, direct);
        for (index, condition) in conditions.iter().enumerate() {
            let Some((split, is_sure)) = self.predict_arms(scan, condition, direct) else {
                continue;
            };
            let split = Prediction { ordered: wanted.order.is_empty(), ..split };
            if is_sure && best.1.probes == 0 || price(&split).beats(price(&best.1)) {
                best = (Some(index), split);
            }
        }
        best
    }

    /// For an OR whose every arm can use an index. Also says whether each surely should.
    fn predict_arms(
        &self,
        scan: &Scan,
        condition: &Expr,
        whole: Prediction,
    ) -> Option<(Prediction, bool)> {
        if !is_splittable(condition) {
            return None;
        }
        let mut total = Prediction { cost: Cost::default(), reads: 0.0, probes: 1, ..whole };
        let mut is_sure = true;
        for arm in &condition.args {
            let path = self.access(scan, &arm.terms(), Wanted::default());
            let Prediction { cost, reads, most_reads, probes: 1.., .. } = path.prediction else {
                return None;
            };
            total = Prediction {
                cost: total.cost + cost,
                reads: total.reads + reads,
                most_reads,
                ..total
            };
            is_sure &= path.is_sure;
        }
        Some((total, is_sure))
    }

    #[inline(never)]
    pub(super) fn scan(
        &mut self,
        scan: Scan,
        mut conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        let (split, prediction) =
            self.choose_scan(&scan, &conditions.iter().collect::<Vec<_>>(), wanted);
        let Some(split) = split else { return self.direct_scan(scan, conditions, wanted) };
        let (arms, mut branches) = (conditions.remove(split).args, Vec::new());
        for (index, arm) in arms.iter().enumerate() {
            let mut terms = Vec::new();
            self.work.copy(arm)?.into_terms(&mut terms);
            self.work.spend(4 * size_of::<Node>() + size_of_val(&*scan.columns))?;
            let node = self.direct_scan(scan.clone(), terms, Wanted::default())?.node;
            // A row that meets several arms comes from the first of them.
            let earlier = arms[..index].iter().map(|it| Ok(self.work.copy(it)?.is(Test::NotTrue)));
            branches.push(Branch {
                node: node.with_filter(earlier.collect::<Result<_>>()?),
                columns: Vec::new(),
            });
        }
        let stream = prediction.stream(self.scan_width(&scan));
        let node = Node::new(NodeKind::Append { branches, columns: Vec::new() }, stream);
        Ok(Built::unordered(node.with_filter(conditions), wanted))
    }
}

fn is_splittable(condition: &Expr) -> bool {
    matches!(condition.op, Op::Or) && condition.args.len() <= MAX_ARMS && condition.is_repeatable()
}
