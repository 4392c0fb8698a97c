//! What a node's state means for a new job.

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Service {
    Open,
    /// Only for jobs of its reservation.
    Reserved,
    /// Healthy, but taking no job for a moment.
    Settling,
    Maintenance,
    Out,
    /// Configured, but not built yet.
    Future,
}

#[derive(Debug, Clone)]
pub(crate) struct NodeState {
    pub service: Service,
    /// In lower case: `mixed`, `drain`, `planned`.
    pub words: Vec<String>,
    pub unknown: Vec<String>,
}

impl NodeState {
    /// Reads `MIXED+PLANNED`, `idle,DRAIN` or `idle*`.
    pub(super) fn parse(text: &str) -> Self {
        let mut words = Vec::new();
        for word in text.split(['+', ',']).map(str::trim).filter(|word| !word.is_empty()) {
            let name = word.trim_end_matches(|c| flag_for(c).is_some());
            words.push(name.to_ascii_lowercase());
            words.extend(word[name.len()..].chars().filter_map(flag_for).map(str::to_owned));
        }
        if words.is_empty() {
            words.push("unknown".into());
        }
        // A node that is booting for a job does not respond yet, and takes more jobs all the same.
        let is_booting = words.iter().any(|word| word == "powering_up" || word == "powered_down");
        words.retain(|word| !(is_booting && word == "not_responding"));
        let service = words.iter().map(|word| service_of(word).unwrap_or(Service::Out)).max();
        let unknown =
            words.iter().filter(|word| service_of(word).is_none()).map(|word| word.to_uppercase()).collect();
        Self { service: service.unwrap_or(Service::Out), words, unknown }
    }

    pub(crate) fn has(&self, word: &str) -> bool {
        self.words.iter().any(|known| known == word)
    }

    /// The one word that matters most to someone who wants the node.
    pub(crate) fn headline(&self) -> &str {
        let worst =
            self.words.iter().rev().find(|word| service_of(word).unwrap_or(Service::Out) == self.service);
        match worst.map(String::as_str) {
            Some("drain") if self.has("mixed") || self.has("allocated") => "draining",
            Some("drain") if self.has("down") => "down",
            Some("drain") => "drained",
            Some("not_responding") if self.has("down") => "down",
            Some(word) if self.service != Service::Open => word,
            _ if self.has("powered_down") => "powered_down",
            _ => &self.words[0],
        }
    }
}

fn flag_for(suffix: char) -> Option<&'static str> {
    Some(match suffix {
        '*' => "not_responding",
        '~' => "powered_down",
        '#' => "powering_up",
        '!' => "power_down",
        '%' => "powering_down",
        '$' => "maintenance",
        '@' => "reboot_requested",
        '^' => "reboot_issued",
        '-' => "planned",
        _ => return None,
    })
}

fn service_of(word: &str) -> Option<Service> {
    Some(match word {
        "idle" | "mixed" | "allocated" | "planned" | "cloud" | "dynamic" | "dynamic_norm"
        | "dynamic_future" | "external" | "power" | "power_up" | "power_down" | "powered_down"
        | "powering_up" | "reboot_requested" | "reboot_canceled" | "resume" | "undrain" => Service::Open,
        "reserved" => Service::Reserved,
        "completing" | "powering_down" | "reboot_issued" | "blocked" | "perfctrs" | "net" => {
            Service::Settling
        }
        "maintenance" | "maint" => Service::Maintenance,
        "down" | "drain" | "drained" | "draining" | "fail" | "failing" | "not_responding" | "unknown"
        | "error" | "invalid" | "invalid_reg" | "inval" | "power_drain" => Service::Out,
        "future" => Service::Future,
        _ => return None,
    })
}
