//! Kubernetes quantities, and the whole amounts in which Kueue counts them.
//!
//! Kueue writes values such as `95851988561244063783n`, which overflow 64 bits, and rounds up
//! exactly. `k8s-openapi` keeps a quantity as text, so the arithmetic is here.

use std::fmt;
use std::str::FromStr;

use qlens_model::words;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

/// Millicores for `cpu`, whole units otherwise. Each is within 64 bits, so sums cannot overflow.
pub(crate) type Amount = i128;

pub(crate) const CPU: &str = "cpu";
pub(crate) const MEMORY: &str = "memory";
pub(crate) const PODS: &str = "pods";
pub(crate) const MEBIBYTE: Amount = 1 << 20;
pub(crate) const LARGEST: Amount = i64::MAX as Amount;

const NANOS: u128 = 1_000_000_000;

/// In billionths, the finest that Kubernetes keeps. It saturates, as Kubernetes does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Quantity(u128);

impl Quantity {
    pub(crate) fn from_amount(resource: &str, amount: Amount) -> Self {
        Self(amount.unsigned_abs().saturating_mul(step(resource)))
    }

    /// Rounded up.
    pub(crate) fn amount(self, resource: &str) -> Amount {
        self.0.div_ceil(step(resource)).min(LARGEST as u128) as Amount
    }

    pub(crate) fn to_f64(self) -> f64 {
        if self.0.is_multiple_of(NANOS) { (self.0 / NANOS) as f64 } else { self.0 as f64 / NANOS as f64 }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub(crate) fn times(self, other: Self) -> Self {
        let fraction = self.0.saturating_mul(other.0 % NANOS).div_ceil(NANOS);
        Self(self.0.saturating_mul(other.0 / NANOS).saturating_add(fraction))
    }
}

fn step(resource: &str) -> u128 {
    if resource == CPU { NANOS / 1000 } else { NANOS }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text.trim()).ok_or_else(|| format!("{text:?} is not a quantity such as 4, 500m or 16Gi"))
    }
}

fn parse(text: &str) -> Option<Quantity> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return None;
    }
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|name| *name == suffix);
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|name| *name == suffix);
    let (mut exponent, multiplier) = match (decimal, binary) {
        (Some(index), _) => (3 * index as i64, 1),
        (_, Some(index)) => (9, 1u128 << (10 * (index + 1))),
        _ => (9 + i64::from(suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?), 1),
    };
    let fraction = fraction.trim_end_matches('0');
    let fraction = &fraction[..fraction.len().min(18)];
    exponent -= fraction.len() as i64;
    let push = |sum: u128, digit: u8| sum.saturating_mul(10).saturating_add(u128::from(digit - b'0'));
    let digits = whole.bytes().chain(fraction.bytes()).fold(0, push).saturating_mul(multiplier);
    let scale = 10u128.saturating_pow(exponent.unsigned_abs().min(40) as u32);
    Some(Quantity(if exponent >= 0 { digits.saturating_mul(scale) } else { digits.div_ceil(scale) }))
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            Value::Number(number) => number.to_string().parse(),
            _ => Err("a quantity must be a number or a string".into()),
        }
        .map_err(de::Error::custom)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let units = [(NANOS << 30, "Gi"), (NANOS << 20, "Mi"), (NANOS, ""), (NANOS / 1000, "m")];
        let exact = units.into_iter().find(|(size, _)| self.0 >= *size && self.0.is_multiple_of(*size));
        let (size, suffix) = exact.unwrap_or((1, if self.0 == 0 { "" } else { "n" }));
        write!(formatter, "{}{suffix}", self.0 / size)
    }
}

/// Whether a resource counts whole GPUs.
pub(crate) fn is_gpu(resource: &str) -> bool {
    resource.ends_with("/gpu") || ["gpu.intel.com/i915", "gpu.intel.com/xe"].contains(&resource)
}

/// Whether a resource counts slices or shares of a GPU.
pub(crate) fn is_slice(resource: &str) -> bool {
    resource.starts_with("nvidia.com/mig-") || resource.ends_with("/gpu.shared")
}

/// A count for the model, whose numbers are unsigned.
pub(crate) fn unsigned(amount: Amount) -> u64 {
    amount.clamp(0, LARGEST) as u64
}

/// In cores, bytes or units.
pub(crate) fn in_units(resource: &str, amount: Amount) -> f64 {
    if resource == CPU { amount as f64 / 1000.0 } else { amount as f64 }
}

/// The number alone: `2`, `1.5`, `16Gi`.
pub(crate) fn figure(resource: &str, amount: Amount) -> String {
    let is_bytes =
        resource.contains(MEMORY) || resource.contains("storage") || resource.starts_with("hugepages");
    let unit = [(40, "Ti"), (30, "Gi"), (20, "Mi")].into_iter().find(|(bits, _)| amount >> bits > 0);
    match unit {
        Some((bits, name)) if is_bytes => {
            format!("{}{name}", (amount as f64 / (1u64 << bits) as f64 * 100.0).round() / 100.0)
        }
        _ if resource == CPU => in_units(resource, amount).to_string(),
        _ => words::grouped(unsigned(amount)),
    }
}

/// As it stands in a sentence: `2 GPUs`, `1.5 CPUs`, `16Gi of memory`.
pub(crate) fn phrase(resource: &str, amount: Amount) -> String {
    match resource {
        CPU if amount == 1000 => "1 CPU".into(),
        CPU => format!("{} CPUs", figure(resource, amount)),
        PODS => words::count(unsigned(amount), "pod"),
        _ if is_gpu(resource) => words::count(unsigned(amount), "GPU"),
        _ => format!("{} of {resource}", figure(resource, amount)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_read_and_rounded_up() {
        for (text, resource, amount) in [
            ("500m", CPU, 500),
            (".5", CPU, 500),
            ("100u", CPU, 1),
            ("1.5Gi", MEMORY, 3 << 29),
            ("5098853Ki", MEMORY, 5_098_853 << 10),
            ("1e9", MEMORY, 1_000_000_000),
            ("1E", MEMORY, 1_000_000_000_000_000_000),
            ("12E-1", MEMORY, 2),
            ("95851988561244063783n", MEMORY, 95_851_988_562),
            ("1e400", MEMORY, LARGEST),
            ("99999999999999999999999999999999999999999999Ei", CPU, LARGEST),
            ("0e99", CPU, 0),
        ] {
            let quantity: Quantity = text.parse().unwrap();
            assert_eq!(quantity.amount(resource), amount, "{text}");
            let written = serde_json::to_value(quantity).unwrap();
            assert_eq!(serde_json::from_value::<Quantity>(written).unwrap(), quantity, "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", ".", "Gi", "1GB", "1.2.3", "-1", "1e", "1 Gi", "é"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
