//! How much the background writer should clean: just enough, just in time.
//!
//! A pure function of what was observed, so a test can feed it a burst without sleeping.

use plimsoll_base::clock::Duration;

/// Estimates follow a fall over about this many rounds.
const SMOOTHING: f64 = 16.0;
/// With no demand, the writer still covers the pool in this time.
const IDLE_SCAN: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WriterSettings {
    /// `bgwriter_delay`.
    pub delay: Duration,
    /// `bgwriter_lru_multiplier`.
    pub multiplier: f64,
    /// `bgwriter_lru_maxpages`. Zero turns the writer off.
    pub max_pages: u64,
}

impl Default for WriterSettings {
    fn default() -> Self {
        Self { delay: Duration::from_millis(200), multiplier: 2.0, max_pages: u64::MAX }
    }
}

/// What has happened since the last round.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub elapsed: Duration,
    /// Frames that the clock handed out, and those that it visited to find them.
    pub victims: u64,
    pub visited: u64,
    /// Frames in the pool, and those ahead of the hand that the writer has been over.
    pub frames: u64,
    pub lead: u64,
}

/// What the writer should do now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Round {
    /// Go on until this many more frames are ready for reuse...
    pub reusable: u64,
    /// ...and this many have been looked at...
    pub scan: u64,
    /// ...but write no more than this many.
    pub max_writes: u64,
}

#[derive(Debug)]
pub struct JustInTime {
    /// Frames that the clock hands out in one delay.
    demand: f64,
    /// Frames that it visits for each.
    density: f64,
}

impl Default for JustInTime {
    fn default() -> Self {
        Self { demand: 0.0, density: 10.0 }
    }
}

impl JustInTime {
    pub fn plan(&mut self, seen: Observation, settings: &WriterSettings) -> Round {
        // A round that was woken early saw only part of a delay's demand.
        let rounds = seen.elapsed.div_duration_f64(settings.delay).max(1.0 / SMOOTHING);
        let demand = (seen.victims as f64 / rounds.min(1.0)).min(seen.frames as f64);
        // Rise at once and fall slowly: a shortfall stalls queries, a surplus only writes early.
        self.demand =
            demand.max(demand + (self.demand - demand) * (1.0 - 1.0 / SMOOTHING).powf(rounds));
        if seen.victims > 0 {
            self.density += (seen.visited as f64 / seen.victims as f64 - self.density) / SMOOTHING;
        }
        let ready = seen.lead as f64 / self.density;
        let creep = seen.elapsed.min(settings.delay).div_duration_f64(IDLE_SCAN);
        Round {
            reusable: (self.demand * settings.multiplier - ready).max(0.0).round() as u64,
            scan: (seen.frames as f64 * creep).ceil() as u64,
            max_writes: settings.max_pages,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_of(victims: u64) -> Observation {
        Observation {
            elapsed: Duration::from_millis(200),
            victims,
            visited: victims * 10,
            frames: 60_000,
            lead: 0,
        }
    }

    #[test]
    fn a_burst_is_met_at_once_and_forgotten_slowly() {
        let (mut policy, settings) = (JustInTime::default(), WriterSettings::default());
        assert_eq!(policy.plan(round_of(800), &settings).reusable, 1600);
        assert_eq!(policy.plan(round_of(0), &settings).reusable, 1500);
        assert_eq!((0..200).map(|_| policy.plan(round_of(0), &settings).reusable).last(), Some(0));
    }

    #[test]
    fn frames_already_cleaned_count_and_an_early_round_is_scaled_up() {
        let settings = WriterSettings { multiplier: 1.0, ..WriterSettings::default() };
        let early = Observation { elapsed: Duration::from_millis(50), lead: 1000, ..round_of(200) };
        assert_eq!(JustInTime::default().plan(early, &settings).reusable, 700);
    }

    #[test]
    fn the_idle_scan_takes_two_minutes_whatever_the_delay() {
        for (millis, rounds) in [(10, 12_000), (200, 600), (10_000, 12)] {
            let delay = Duration::from_millis(millis);
            let settings = WriterSettings { delay, ..WriterSettings::default() };
            let round = JustInTime::default()
                .plan(Observation { elapsed: delay, ..round_of(0) }, &settings);
            assert!((60_000..=60_000 + rounds).contains(&(round.scan * rounds)));
        }
    }
}
