//! Classes of hardware for the table of all shapes: models, features, and "or better" ladders.

use std::collections::{BTreeMap, BTreeSet};

/// Well-known GPUs, slowest first, by rough dense FP16 throughput. Only the order matters.
const RANKED_MODELS: [&[&str]; 2] = [
    &[
        "k20",
        "k40",
        "k80",
        "m40",
        "p4",
        "gtx1080",
        "gtx1080ti",
        "p40",
        "p100",
        "t4",
        "rtx2080",
        "rtx2080ti",
        "a4000",
        "v100",
        "v100s",
        "l4",
        "a10",
        "a5000",
        "rtx3090",
        "a40",
        "a6000",
        "a30",
        "l40",
        "a100",
        "rtx4090",
        "l40s",
        "h100",
        "h200",
        "gh200",
        "b100",
        "b200",
        "gb200",
        "b300",
        "gb300",
    ],
    &["mi50", "mi100", "mi210", "mi250", "mi250x", "mi300a", "mi300x", "mi325x", "mi350x", "mi355x"],
];

/// The classes and ladders that a site defines, on top of those that come from its nodes.
#[derive(Debug, Clone, Default)]
pub struct Classes {
    /// A name for any of several models or features.
    pub named: BTreeMap<String, Vec<String>>,
    /// Models, features or named classes, worst first. Each step gives a class `STEP+`.
    pub ladders: Vec<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Class {
    pub name: String,
    pub rule: ClassRule,
}

/// The GPUs of any of these models, and everything on a node with any of these features.
/// With neither, everything.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClassRule {
    pub models: BTreeSet<String>,
    pub features: BTreeSet<String>,
}

impl Class {
    pub fn is_model(&self) -> bool {
        self.rule.models.contains(&self.name)
    }
}

impl ClassRule {
    pub fn is_any(&self) -> bool {
        self.models.is_empty() && self.features.is_empty()
    }
}

impl Classes {
    /// The classes of a pool with these GPU models and node features, in the order to show them.
    ///
    /// A name that is both stands for the model: a node tagged `a100` may hold other GPUs too.
    pub fn among(&self, models: &BTreeSet<String>, features: &BTreeSet<String>) -> Vec<Class> {
        let features: BTreeSet<&String> = features.difference(models).collect();
        let mut names: Vec<&String> = models.iter().chain(features.iter().copied()).collect();
        names.sort_by_key(|name| match (model_rank(name), gpu_memory_gb(name)) {
            (Some((family, rank)), _) => (0, family, rank),
            (None, _) if models.contains(*name) => (1, 0, 0),
            (None, Some(gigabytes)) => (2, 0, gigabytes),
            (None, None) => (3, 0, 0),
        });
        let rule_of = |members: &[&String]| {
            let mut rule = ClassRule::default();
            for member in members {
                for name in self.named.get(*member).map_or(std::slice::from_ref(*member), Vec::as_slice) {
                    rule.models.extend(models.get(name).cloned());
                    rule.features.extend(features.get(name).map(|feature| (*feature).clone()));
                }
            }
            rule
        };

        let mut classes = vec![Class { name: "any".into(), rule: ClassRule::default() }];
        let mut add = |name: String, rule: ClassRule| {
            if !rule.is_any() && classes.iter().all(|class| class.name != name) {
                classes.push(Class { name, rule });
            }
        };
        for name in names.iter().copied().chain(self.named.keys()) {
            add(name.clone(), rule_of(&[name]));
        }
        // The site's ladders come first, so that they replace a built-in step of the same name.
        for ladder in &self.ladders {
            let steps: Vec<&String> = ladder.iter().collect();
            for (index, step) in steps.iter().enumerate() {
                add(format!("{step}+"), rule_of(&steps[index..]));
            }
        }
        for name in &names {
            let at_least: Vec<&String> =
                names.iter().copied().filter(|other| is_at_least(other, name)).collect();
            add(format!("{name}+"), rule_of(&at_least));
        }
        classes
    }

    /// Whether a GPU type names a MIG slice, such as `1g.10gb` or `a100_3g.40gb`.
    pub fn is_slice(model: &str) -> bool {
        if !model.contains(['b', 'B']) {
            return false;
        }
        let lower = model.to_ascii_lowercase();
        ["g.", "g_", "g-"].iter().flat_map(|mark| lower.match_indices(mark)).any(|(at, _)| {
            let size = lower[at + 2..].trim_start_matches(|c: char| c.is_ascii_digit());
            lower[..at].ends_with(|c: char| c.is_ascii_digit())
                && size.len() < lower.len() - at - 2
                && size.starts_with("gb")
        })
    }
}

fn is_at_least(name: &str, floor: &str) -> bool {
    match (model_rank(name), model_rank(floor)) {
        (Some((family, rank)), Some((floor_family, floor_rank))) => {
            // `a100_40gb` is not as good as `a100_80gb`.
            let enough_memory = gpu_memory_suffix(name) >= gpu_memory_suffix(floor);
            family == floor_family && (rank > floor_rank || (rank == floor_rank && enough_memory))
        }
        (None, None) => gpu_memory_gb(floor).is_some() && gpu_memory_gb(name) >= gpu_memory_gb(floor),
        _ => false,
    }
}

fn parts(name: &str) -> Vec<String> {
    name.split(|c: char| !c.is_ascii_alphanumeric()).map(str::to_ascii_lowercase).collect()
}

/// The vendor's ladder and the step on it, for `a100`, `nvidia_h100_80gb_hbm3` or `RTX-3090`.
fn model_rank(name: &str) -> Option<(usize, usize)> {
    if Classes::is_slice(name) {
        return None;
    }
    let parts = parts(name);
    let runs = (1..=3).rev().flat_map(|length| parts.windows(length).map(<[String]>::concat));
    runs.into_iter().find_map(|run| {
        let mut ladders = RANKED_MODELS.iter().enumerate();
        ladders.find_map(|(family, ladder)| Some((family, ladder.iter().position(|model| *model == run)?)))
    })
}

fn gigabytes(text: &str) -> Option<usize> {
    text.strip_suffix("gb").or(text.strip_suffix('g'))?.parse().ok()
}

fn gpu_memory_suffix(model: &str) -> Option<usize> {
    parts(model).iter().find_map(|part| gigabytes(part))
}

/// The size in a feature such as `gpu80g`, `gpu_mem:40GB` or `vram32g`.
fn gpu_memory_gb(feature: &str) -> Option<usize> {
    let joined = parts(feature).concat();
    ["gpumem", "gpu", "vram", "gmem"].iter().find_map(|prefix| gigabytes(joined.strip_prefix(prefix)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(classes: &Classes, models: &[&str], features: &[&str], name: &str) -> Option<Vec<String>> {
        let set = |names: &[&str]| names.iter().map(ToString::to_string).collect();
        let class =
            classes.among(&set(models), &set(features)).into_iter().find(|class| class.name == name)?;
        Some(class.rule.models.into_iter().chain(class.rule.features).collect())
    }

    #[test]
    fn well_known_names_are_ranked_with_no_set_up() {
        let models =
            ["nvidia_h100_80gb_hbm3", "a100_40gb", "a100_80gb", "tesla_v100", "a100_1g.10gb", "mi300x"];
        let features = ["gpu16g", "gpu80g", "gpu_mem:40GB", "nvlink"];
        let of = |name| members(&Classes::default(), &models, &features, name);
        assert_eq!(of("a100_40gb+").unwrap(), ["a100_40gb", "a100_80gb", "nvidia_h100_80gb_hbm3"]);
        assert_eq!(of("a100_80gb+").unwrap(), ["a100_80gb", "nvidia_h100_80gb_hbm3"]);
        assert_eq!(of("gpu_mem:40GB+").unwrap(), ["gpu80g", "gpu_mem:40GB"]);
        assert_eq!(of("mi300x+").unwrap(), ["mi300x"]);
        assert_eq!(of("nvlink+"), None);
        assert_eq!(of("a100_1g.10gb+"), None);
    }

    #[test]
    fn a_site_defines_its_own_classes_and_order() {
        let classes = Classes {
            named: BTreeMap::from([("new".into(), vec!["ampere".into(), "hopper".into()])]),
            ladders: vec![vec!["turing".into(), "new".into()]],
        };
        let of = |name| members(&classes, &["turing", "ampere", "kepler"], &["hopper"], name).unwrap();
        assert_eq!(of("new"), ["ampere", "hopper"]);
        assert_eq!(of("turing+"), ["ampere", "turing", "hopper"]);
    }

    #[test]
    fn slices_are_told_from_whole_gpus() {
        for slice in ["1g.10gb", "a100_3g.40gb", "nvidia_h100_80gb_hbm3_1g.10gb", "1c.3g.20gb", "a100_1g_5gb"]
        {
            assert!(Classes::is_slice(slice), "{slice}");
        }
        for whole in ["a100", "a100_80gb", "a10g", "h100-80g-sxm", "gb200"] {
            assert!(!Classes::is_slice(whole), "{whole}");
        }
    }
}
