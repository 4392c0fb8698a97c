use std::borrow::Cow;

use qlens_sbatch::parse_mebibytes;

/// Amounts of trackable resources, as in `cpu=4,mem=32G,gres/gpu=1`. Memory is in MiB.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Tres(Vec<(Cow<'static, str>, u64)>);

/// Nearly every job names these, so they are not copied for each.
fn kept(name: &str) -> Cow<'static, str> {
    let usual = ["cpu", "mem", "node", "billing", "gres/gpu"].into_iter().find(|usual| *usual == name);
    usual.map_or_else(|| name.to_owned().into(), Cow::Borrowed)
}

impl Tres {
    pub(crate) fn parse(text: &str) -> Self {
        let entry = |entry: &str| {
            let (name, amount) = entry.split_once('=')?;
            let amount =
                if name == "mem" { parse_mebibytes(amount) } else { qlens_sbatch::parse_amount(amount) };
            Some((kept(name), amount?))
        };
        let mut amounts = Vec::with_capacity(text.bytes().filter(|byte| *byte == b'=').count());
        amounts.extend(text.split(',').filter_map(entry));
        Self(amounts)
    }

    pub(crate) fn get(&self, name: &str) -> Option<u64> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, amount)| *amount)
    }

    pub(crate) fn add(&mut self, name: &str, amount: u64) {
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, total)) => *total = total.saturating_add(amount),
            None => self.0.push((kept(name), amount)),
        }
    }

    /// Under its name, and under its model's too, which a TRES spells in lower case.
    pub(crate) fn add_gres(&mut self, name: &str, model: Option<&str>, amount: u64) {
        self.add(&if name == "gpu" { "gres/gpu".into() } else { Cow::from(format!("gres/{name}")) }, amount);
        model.inspect(|model| self.add(&format!("gres/{name}:{}", model.to_lowercase()), amount));
    }

    /// By `TRESBillingWeights`, such as `CPU=1,Mem=0.25G,GRES/gpu=2`. With none, the CPUs are billed.
    pub(crate) fn billing(&self, weights: &str, by_largest: bool) -> u64 {
        let term = |entry: &str| {
            let (name, weight) = entry.split_once('=')?;
            let number = weight.trim_end_matches(char::is_alphabetic);
            let per = parse_mebibytes(&format!("1{}", &weight[number.len()..]))?;
            Some(
                self.get(&name.to_ascii_lowercase()).unwrap_or(0) as f64 * number.parse::<f64>().ok()?
                    / per as f64,
            )
        };
        let total =
            weights.split(',').filter_map(term).reduce(|a, b| if by_largest { a.max(b) } else { a + b });
        total.map_or(self.get("cpu").unwrap_or(0), |total| total as u64)
    }

    /// The GPUs that are tracked by type, which only types in `AccountingStorageTRES` are.
    pub(crate) fn gpu_models(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().filter_map(|(name, count)| Some((name.strip_prefix("gres/gpu:")?, *count)))
    }

    /// The untyped entry is the total, and the typed ones repeat parts of it.
    pub(crate) fn gpus(&self) -> Option<u64> {
        self.get("gres/gpu").or_else(|| self.gpu_models().map(|(_, count)| count).reduce(u64::saturating_add))
    }
}
