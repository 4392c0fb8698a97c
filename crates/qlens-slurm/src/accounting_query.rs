//! Which jobs accounting is asked for. A reply's request tells afterwards which ended jobs cannot be missing.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use qlens_model::Reply;
use reqwest::Url;

/// Each part that is set narrows it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct AccountingQuery {
    /// An array's id stands for all its tasks.
    pub ids: Vec<u64>,
    pub users: Vec<String>,
    pub name: Option<String>,
    pub since: Option<Timestamp>,
}

impl AccountingQuery {
    /// Stands for `sacct` in an anonymized capture, whose jobs are in another reply.
    pub(crate) const REQUEST_ALONE: &str = "(sacct)";

    /// Each part with its name in `sacct` and in slurmrestd. `time` writes an instant.
    fn parts(&self, time: impl Fn(Timestamp) -> String) -> impl Iterator<Item = ([&'static str; 2], String)> {
        let parts = [
            (["-j", "step"], Vec::from_iter(self.ids.iter().map(u64::to_string)).join(",")),
            (["-u", "users"], self.users.join(",")),
            (["--name", "job_name"], self.name.clone().unwrap_or_default()),
            (["-S", "start_time"], self.since.map(time).unwrap_or_default()),
        ];
        parts.into_iter().filter(|(_, value)| !value.is_empty())
    }

    pub(crate) fn arguments(&self) -> Vec<String> {
        let parts = self.parts(|time| time.strftime("%FT%T").to_string());
        let everyone = self.users.is_empty().then(|| "-a".to_owned());
        everyone.into_iter().chain(parts.flat_map(|([flag, _], value)| [flag.to_owned(), value])).collect()
    }

    /// `unit` stands before an epoch second.
    pub(crate) fn query_string(&self, unit: &str) -> String {
        let parts =
            self.parts(|time| format!("{unit}{}", time.as_second())).map(|([_, name], value)| (name, value));
        let url = Url::parse_with_params("http://localhost", parts);
        url.ok().and_then(|url| Some(url.query()?.to_owned())).unwrap_or_default()
    }

    /// `None` for a reply to any other request.
    pub(crate) fn of(reply: &Reply) -> Option<Self> {
        let pairs: Vec<(String, String)> = match reply.path() {
            Some(path) if path.starts_with("/slurmdb/") && path.contains("/jobs?") => {
                Url::parse(&format!("http://localhost{path}")).ok()?.query_pairs().into_owned().collect()
            }
            None if ["sacct", Self::REQUEST_ALONE].contains(&reply.request.first()?.as_str()) => {
                reply.request.windows(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect()
            }
            _ => return None,
        };
        let mut query = Self::default();
        for (name, value) in pairs {
            match name.as_str() {
                "-j" | "step" => {
                    query.ids = value.split(',').map(|id| id.parse().ok()).collect::<Option<_>>()?
                }
                "-u" | "users" => query.users = value.split(',').map(Into::into).collect(),
                "--name" | "job_name" => query.name = Some(value),
                "-S" => query.since = Some(TimeZone::UTC.to_timestamp(value.parse::<DateTime>().ok()?).ok()?),
                "start_time" => {
                    query.since =
                        Some(Timestamp::from_second(value.trim_start_matches("uts").parse().ok()?).ok()?)
                }
                _ => {}
            }
        }
        Some(query)
    }

    /// Whether its answer holds every task of such an array, or such a job.
    pub(crate) fn covers(
        &self,
        id: u64,
        user: Option<&str>,
        name: &str,
        submitted: Option<Timestamp>,
    ) -> bool {
        (self.ids.is_empty() || self.ids.contains(&id))
            && (self.users.is_empty() || self.users.iter().any(|own| Some(own.as_str()) == user))
            && self.name.as_ref().is_none_or(|own| own == name)
            && self.since <= submitted
    }
}
