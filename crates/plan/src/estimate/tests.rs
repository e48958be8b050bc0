use plimsoll_catalog::ColumnStatistics;
use plimsoll_types::Value;

use super::*;

/// A tenth NULL, half 7, and the rest spread over 0 to 1000, denser below 100.
fn skewed() -> Distribution {
    let statistics = ColumnStatistics {
        null_share: 0.1,
        distinct: 401.0,
        common: vec![(Value::Int(7), 0.5)],
        histogram: [0, 100, 1000].map(Value::Int).into(),
        ..ColumnStatistics::default()
    };
    let statistics = Some(Arc::new(statistics));
    Distribution { ty: Type::INT4, rows: 1e6, is_unique: false, not_null: false, statistics }
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-9, "{found} is not {expected}");
}

#[test]
fn a_common_value_has_its_own_share_and_the_others_split_the_rest() {
    assert_near(skewed().equal(Datum::Int(7)), 0.5);
    assert_near(skewed().equal(Datum::Int(8)), 0.001);
    assert_near(Distribution { is_unique: true, ..skewed() }.equal(Datum::Int(8)), 1e-6);
}

#[test]
fn a_bound_is_placed_within_its_part_of_the_histogram() {
    let below = |value| skewed().below(Datum::Int(value)).unwrap();
    assert_near(below(5), 0.01);
    assert_near(below(50), 0.6);
    assert_near(below(550), 0.8);
    assert!(below(-1) > 0.0 && below(2000) < 0.9);
}

#[test]
fn text_is_placed_by_what_follows_the_prefix_that_its_bounds_share() {
    let histogram = ["berth-a", "berth-e"].map(Value::text).into();
    let statistics = Some(Arc::new(ColumnStatistics { histogram, ..ColumnStatistics::default() }));
    let column = Distribution { ty: Type::TEXT, statistics, ..skewed() };
    assert_near(column.below("berth-b".into()).unwrap(), 0.25);
}
