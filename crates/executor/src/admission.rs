//! Counting the operators of a plan that may need more memory than a session keeps at hand.

use plimsoll_plan::{FrameEdge, Node, NodeKind, WindowCall, WindowFunction};

/// Fewer rows than this are expected to fit in what an operator has without asking.
const MANY_ROWS: f64 = 1000.0;

/// How many sorts, hash tables and spools `node` itself may fill, and whether they expect many
/// rows. `inputs` are its inputs.
pub(crate) fn buffering_operators<'a>(
    node: &Node,
    inputs: impl IntoIterator<Item = &'a Node>,
) -> (usize, bool) {
    let (operators, rows) = match &node.kind {
        NodeKind::Window(window) => {
            let slides = |call: &&WindowCall| {
                matches!(call.function, WindowFunction::Aggregate(_))
                    && !matches!(call.frame.start, FrameEdge::UnboundedPreceding)
            };
            (1 + window.calls.iter().filter(slides).count(), window.input.rows)
        }
        NodeKind::Sort { .. } | NodeKind::SetOp(_) => {
            (1, inputs.into_iter().map(|input| input.rows).sum())
        }
        NodeKind::HashJoin(join) => (1, join.inner.rows),
        NodeKind::NestedLoop(join) => (usize::from(join.materialize), join.inner.rows),
        NodeKind::Aggregate(aggregate) => {
            let sorts =
                aggregate.calls.iter().filter(|call| call.distinct || !call.order.is_empty());
            let hashes = !aggregate.sorted && !aggregate.keys.is_empty();
            (sorts.count() + usize::from(hashes), aggregate.input.rows)
        }
        NodeKind::CteScan { .. } => (1, node.rows),
        NodeKind::RecursiveUnion(union) => (2 + usize::from(union.distinct), node.rows),
        _ => (0, 0.0),
    };
    (operators, rows >= MANY_ROWS)
}
