//! The unit that a field's name ends with.

use conversion_engine::language::{DurationUnit, QuantityUnit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    /// This many milliseconds.
    Time(u32),
    /// 1024 to this power, in bytes.
    Size(i32),
    Millicores,
}

const SECONDS: Unit = Unit::Time(1000);

const SUFFIXES: [(&[&str], Unit); 11] = [
    (&["Milliseconds", "Millis", "Ms"], Unit::Time(1)),
    (&["Seconds", "Secs", "Sec"], SECONDS),
    (&["Minutes", "Mins"], Unit::Time(60_000)),
    (&["Hours"], Unit::Time(3_600_000)),
    (&["Days"], Unit::Time(86_400_000)),
    (&["Bytes"], Unit::Size(0)),
    (&["KiB", "KB", "Kb", "Ki"], Unit::Size(1)),
    (&["MiB", "MB", "Mb", "Mi"], Unit::Size(2)),
    (&["GiB", "GB", "Gb", "Gi"], Unit::Size(3)),
    (&["TiB", "TB", "Tb", "Ti"], Unit::Size(4)),
    (&["Millicores", "MilliCores", "Milli"], Unit::Millicores),
];

/// Splits `timeoutSeconds` into `timeout` and its unit.
pub(super) fn split(name: &str) -> (&str, Option<Unit>) {
    let mut suffixes = SUFFIXES.iter().flat_map(|(spellings, unit)| spellings.iter().map(move |suffix| (suffix, unit)));
    suffixes.find_map(|(suffix, unit)| Some((name.strip_suffix(suffix)?, Some(*unit)))).unwrap_or((name, None))
}

impl Unit {
    pub fn of_duration(self) -> Option<DurationUnit> {
        use DurationUnit::{Days, Hours, Milliseconds, Minutes, Seconds};
        let all = [(1, Milliseconds), (1000, Seconds), (60_000, Minutes), (3_600_000, Hours), (86_400_000, Days)];
        all.into_iter().find(|(size, _)| self == Self::Time(*size)).map(|(_, unit)| unit)
    }

    pub fn of_quantity(self) -> Option<QuantityUnit> {
        use QuantityUnit::{Bytes, Gi, Ki, Mi, Thousandths, Ti};
        match self {
            Self::Size(power) => [Bytes, Ki, Mi, Gi, Ti].get(usize::try_from(power).ok()?).copied(),
            Self::Millicores => Some(Thousandths),
            Self::Time(_) => None,
        }
    }

    /// How many of `other` make one of this unit, if they measure the same thing.
    pub fn measured_in(self, other: Self) -> Option<f64> {
        match (self, other) {
            (Self::Time(own), Self::Time(other)) => Some(f64::from(own) / f64::from(other)),
            (Self::Size(own), Self::Size(other)) => Some(1024_f64.powi(own - other)),
            _ => None,
        }
    }
}
