//! Which API to ask, and about which repositories.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use qlens_model::Error;
use regex::Regex;
use url::Url;

use super::Environment;
use crate::Settings;
use crate::labels::regex;
use crate::read::owner;

const PUBLIC_HOST: &str = "github.com";
/// In place of a repository's name, it means an organisation's active ones.
const ALL_REPOS: &str = "*";

#[derive(Debug, Clone)]
pub(super) struct Target {
    pub api: Url,
    /// Each `owner/name`, once.
    pub repos: Vec<String>,
    /// The organisations whose active repositories are read as well.
    pub whole_orgs: BTreeSet<String>,
    /// Those whose runners are listed.
    pub orgs: BTreeSet<String>,
    pub enterprise: Option<String>,
}

impl Target {
    pub(super) fn find(settings: &Settings, environment: &Environment) -> Result<Self, Error> {
        let given_api = settings.api_url.as_deref().or(environment.get("GITHUB_API_URL"));
        let (mut hosts, mut repos, mut whole_orgs) = (BTreeSet::new(), Vec::new(), BTreeSet::new());
        for text in &settings.repos {
            let (host, repo) = match text.trim() {
                "." => checkout(settings, environment, given_api.is_some())?,
                text => split_repo(text).ok_or_else(|| {
                    // What stands before an @ can be a token.
                    let shown = text.rsplit('@').next().unwrap_or_default();
                    match shown.strip_suffix("/*") {
                        Some(org) => Error::Usage(format!("{org:?} is not the name of an organisation")),
                        None => usage(format!("{shown:?} is not a repository")),
                    }
                })?,
            };
            hosts.extend(host);
            if let Some((org, ALL_REPOS)) = repo.split_once('/') {
                whole_orgs.insert(org.to_owned());
            } else if !repos.contains(&repo) {
                repos.push(repo);
            }
        }
        let orgs: BTreeSet<String> = match &settings.orgs {
            Some(orgs) => orgs.iter().map(|org| org.trim().to_lowercase()).collect(),
            None => repos.iter().map(|repo| owner(repo).to_owned()).chain(whole_orgs.clone()).collect(),
        };
        if let Some(org) = orgs.iter().find(|org| !is_name(org)) {
            return Err(Error::Usage(format!("orgs: {org:?} is not the name of an organisation")));
        }
        let enterprise = settings.enterprise.as_ref().map(|name| name.trim().to_lowercase());
        if let Some(name) = enterprise.as_ref().filter(|name| !is_name(name)) {
            return Err(Error::Usage(format!("enterprise: {name:?} is not a name as it stands in a URL")));
        }
        if repos.is_empty() && whole_orgs.is_empty() {
            return Err(usage("no repository is named".to_owned()));
        }
        if hosts.len() > 1 {
            return Err(Error::Usage(
                "the repositories are on several hosts; make a source for each".to_owned(),
            ));
        }
        let host = hosts.first().map(String::as_str).or(environment.get("GH_HOST")).unwrap_or(PUBLIC_HOST);
        let api = parse_api(&given_api.map_or_else(|| api_of(host), str::to_owned))?;
        Ok(Self { api, repos, whole_orgs, orgs, enterprise })
    }

    /// Of the one repository or organisation that it is.
    pub(super) fn name(&self) -> Option<&str> {
        let mut all = self.repos.iter().chain(&self.whole_orgs);
        all.next().filter(|_| all.next().is_none()).map(String::as_str)
    }

    pub(super) fn covers(&self, repo: &str) -> bool {
        let is_repo = repo.split_once('/').is_some_and(|(_, name)| is_name(name));
        self.repos.iter().any(|named| named == repo) || (is_repo && self.whole_orgs.contains(owner(repo)))
    }

    pub(super) fn is_enterprise_server(&self) -> bool {
        self.api.path().trim_end_matches('/').ends_with("/api/v3")
    }

    /// The host as `gh` names it.
    pub(super) fn host(&self) -> &str {
        let authority = self.api.authority();
        authority.strip_prefix("api.").filter(|host| is_cloud(host)).unwrap_or(authority)
    }

    pub(super) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.api.as_str().trim_end_matches('/'))
    }
}

pub(super) fn is_cloud(host: &str) -> bool {
    host == PUBLIC_HOST || host.ends_with(".ghe.com")
}

fn usage(problem: String) -> Error {
    Error::Usage(format!("{problem}: give OWNER/NAME with --repo or in `repos`"))
}

fn api_of(host: &str) -> String {
    if is_cloud(host) { format!("https://api.{host}") } else { format!("https://{host}/api/v3") }
}

/// The URL is never quoted in an error, in case it holds a password.
fn parse_api(text: &str) -> Result<Url, Error> {
    let wrong = |problem: &str| Error::Usage(format!("the GitHub API URL {problem}"));
    let url =
        Url::parse(text).map_err(|cause| wrong(&format!("is not like https://HOST/api/v3: {cause}")))?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(wrong("must hold no user, password or query; put the token in token_file"));
    }
    if url.scheme() != "https" && !(url.scheme() == "http" && qlens_http::is_loopback(&url)) {
        return Err(wrong("must begin with https://, so that the token is not sent in the clear"));
    }
    Ok(url)
}

fn is_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) && name.chars().any(|c| c != '.')
}

/// The host, if there is one, and `owner/name`, from any way of writing a repository.
fn split_repo(text: &str) -> Option<(Option<String>, String)> {
    static FORMS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"^https?://(?:[^/]*@)?([^/]+)/([^/]+)/([^/?#]+)",
            r"^(?:ssh|git)://(?:[^/]*@)?([^/:]+)(?::[0-9]+)?/([^/]+)/([^/]+)/?$",
            r"^[^/]+@([^/:]+):([^/]+)/([^/]+)/?$",
            r"^(?:([^/]+\.[^/]+)/)?([^/]+)/([^/]+)/?$",
        ]
        .map(regex)
    });
    let text = text.to_lowercase();
    let parts = FORMS.iter().find_map(|form| form.captures(&text))?;
    let (owner, name) = (&parts[2], parts[3].trim_end_matches(".git"));
    let host = parts.get(1).map(|host| match host.as_str() {
        "www.github.com" | "ssh.github.com" => PUBLIC_HOST.to_owned(),
        host => host.to_owned(),
    });
    (is_name(owner) && (is_name(name) || name == ALL_REPOS)).then(|| (host, format!("{owner}/{name}")))
}

/// The repository that `gh` would choose. A remote on a host that is not known to be GitHub's is
/// passed over, so that a checkout cannot steer a token.
fn checkout(
    settings: &Settings,
    environment: &Environment,
    api_given: bool,
) -> Result<(Option<String>, String), Error> {
    if let Some(text) = environment.get("GH_REPO") {
        return split_repo(text).ok_or_else(|| usage("GH_REPO is not a repository".to_owned()));
    }
    let remotes = environment.output("git", &["remote", "-v"], settings.timeout()).unwrap_or_default();
    let is_github = |host: &str| api_given || is_cloud(host) || environment.get("GH_HOST") == Some(host);
    let candidates = remotes.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        let (name, (host, repo)) = (words.next()?, split_repo(words.next()?)?);
        let rank = ["upstream", "github", "origin"].iter().take_while(|known| **known != name).count();
        host.as_deref().is_some_and(is_github).then_some((rank, host, repo))
    });
    let (_, host, repo) = candidates.min().ok_or_else(|| {
        usage("this folder is no checkout with a remote on GitHub (or on the host in GH_HOST)".to_owned())
    })?;
    Ok((host, repo))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(repo: &str, api_url: Option<&str>) -> Result<Target, Error> {
        let settings =
            Settings { repos: vec![repo.into()], api_url: api_url.map(Into::into), ..Settings::default() };
        Target::find(&settings, &Environment::new([]))
    }

    #[test]
    fn every_way_of_writing_a_repository_finds_its_api() {
        for (text, api, host) in [
            (" Acme/ML ", "https://api.github.com/", "github.com"),
            ("https://github.com/acme/ml/actions/runs/1", "https://api.github.com/", "github.com"),
            ("git@github.com:acme/ml.git", "https://api.github.com/", "github.com"),
            ("ssh://git@ssh.github.com:443/acme/ml.git", "https://api.github.com/", "github.com"),
            ("eu.ghe.com/acme/ml", "https://api.eu.ghe.com/", "eu.ghe.com"),
            ("git.example/acme/ml/", "https://git.example/api/v3", "git.example"),
        ] {
            let target = find(text, None).unwrap();
            assert_eq!((target.api.as_str(), target.host(), &*target.repos[0]), (api, host, "acme/ml"));
        }
    }

    #[test]
    fn wrong_names_and_unsafe_urls_are_refused() {
        for repo in ["acme", "acme/..", "acme/ml?x", "a/b/c", ""] {
            assert!(find(repo, None).unwrap_err().to_string().contains("OWNER/NAME"), "{repo}");
        }
        for api in ["http://git.example/api/v3", "https://me:hunter2@git.example", "git.example"] {
            let error = find("acme/ml", Some(api)).unwrap_err().to_string();
            assert!(error.contains("API URL") && !error.contains("hunter2"), "{error}");
        }
    }
}
