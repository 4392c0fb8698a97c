//! Which sources are meant, by flags, the configuration and what is found.

use std::collections::BTreeSet;

use qlens_model::{Capture, Error, Note};

use super::{Input, Sources};
use crate::cli::{Cli, Command};
use crate::config::ConfigFile;
use crate::schedulers::SchedulerSettings;
use crate::wording::Caveat;
use crate::{saved, servers};

const ALL_CLUSTERS: &str = qlens_slurm::Settings::ALL_CLUSTERS;

impl Sources {
    pub(crate) fn choose(cli: &Cli, config: &ConfigFile) -> Result<Self, Error> {
        let detour = match servers::of_site(cli, config) {
            Some(Ok(server)) => {
                let picked = cli.sources.source.clone();
                return Ok(Self { inputs: Vec::new(), servers: vec![server], picked, is_site_server: true });
            }
            Some(Err(cause)) => Some(Note::from(Caveat::SiteServerDown(&cause))),
            None => None,
        };
        let mut sources = Self::of_clusters(cli, config, &cli.sources.clusters)?;
        sources.inputs.iter_mut().for_each(|input| input.detour.clone_from(&detour));
        Ok(sources)
    }

    /// `clusters` are as for `-M`.
    pub(crate) fn of_clusters(cli: &Cli, config: &ConfigFile, clusters: &[String]) -> Result<Self, Error> {
        let mut sources = Self::named(cli, config, clusters)?;
        sources.inputs.iter_mut().for_each(|input| input.advice_off.clone_from(&config.advice.off));
        // A linked source only adds to answers, and these commands store what they read.
        if matches!(cli.command, Some(Command::Sync { .. } | Command::Snapshot { .. })) {
            sources.inputs.retain(|input| !input.is_background);
        }
        Ok(sources)
    }

    fn named(cli: &Cli, config: &ConfigFile, clusters: &[String]) -> Result<Self, Error> {
        let flags = &cli.sources;
        let input = |name: Option<&String>, scheduler, recorded| Input::new(cli, name, scheduler, recorded);
        // A recording or a server has its clusters already, as sources of those names.
        let as_source = |name: &String| if name == ALL_CLUSTERS { "slurm".to_owned() } else { name.clone() };
        let cluster_sources: Vec<String> = clusters.iter().map(as_source).collect();
        let no_config = ConfigFile::default();
        let mut flagged =
            SchedulerSettings::flagged(flags, if flags.demo { &no_config.sources } else { &config.sources });
        // Beside a server, a namespace only says who asks.
        flagged.retain(|scheduler| {
            flags.server.is_none()
                || flags.kueue
                || flags.context.is_some()
                || !matches!(scheduler, SchedulerSettings::Kueue(_))
        });
        let mut inputs = Vec::new();
        for demo in SchedulerSettings::all()
            .into_iter()
            .filter(|_| flags.demo)
            .map(|scheduler| scheduler.source(None).demo())
        {
            inputs.push(input(None, settings_for(&demo, &flagged, &no_config)?, Some(demo)));
        }
        for capture in saved::captures(&flags.from, &cli.reading)? {
            inputs.push(input(None, settings_for(&capture, &flagged, config)?, Some(capture)));
        }
        if !inputs.is_empty() {
            // Beside recordings, a flag such as --kueue picks among them.
            let kinds: Vec<&str> = flagged.iter().map(SchedulerSettings::kind).collect();
            let kinds = Vec::from_iter(kinds.into_iter().filter(|_| flags.demo).map(str::to_owned));
            let inputs = picked(picked(picked(inputs, &kinds)?, &flags.source)?, &cluster_sources)?;
            return Ok(Self { inputs, servers: Vec::new(), picked: Vec::new(), is_site_server: false });
        }
        let configured =
            |(name, scheduler): (&String, &SchedulerSettings)| input(Some(name), scheduler.clone(), None);
        let uses_config = flagged.is_empty() && flags.server.is_none();
        let servers = servers::choose(cli, config, uses_config)?;
        if uses_config {
            inputs.extend(config.sources.iter().map(configured));
        }
        inputs.extend(flagged.into_iter().map(|scheduler| input(None, scheduler, None)));
        if !clusters.is_empty() && servers.is_empty() && !inputs.iter().any(Input::is_slurm) {
            inputs.push(input(None, SchedulerSettings::Slurm(Default::default()), None));
        }
        if inputs.is_empty() && servers.is_empty() {
            let hint =
                "Name a source with --ssh HOST, --context NAME or --repo OWNER/NAME, or try `qlens --demo`";
            let nothing = |cause: String| {
                let slurm =
                    if crate::cli::is_kubectl_plugin() { "no source" } else { "no Slurm commands on PATH" };
                Error::Unavailable(format!("found {slurm}, and {cause}. {hint}"))
            };
            let found = SchedulerSettings::discover()
                .map_err(|error| nothing(format!("Kubernetes could not be asked: {error}")))?;
            inputs.push(input(
                None,
                found.ok_or_else(|| nothing("no kubeconfig context that serves Kueue".into()))?,
                None,
            ));
        }
        let is_remote = |name: &&String| {
            servers.iter().any(|server| server.own_sources(std::slice::from_ref(name)).is_some())
        };
        let own_names: Vec<String> = flags.source.iter().filter(|name| !is_remote(name)).cloned().collect();
        inputs.retain(|_| flags.source.is_empty() || !own_names.is_empty());
        inputs.retain(|input| clusters.is_empty() || !uses_config || input.is_slurm());
        let mut inputs = by_cluster(cli, picked(inputs, &own_names)?, clusters)?;
        for name in inputs.iter().flat_map(|input| input.second_queues.clone()).collect::<BTreeSet<_>>() {
            let missing = || {
                Error::Usage(format!("the configuration links to a source {name:?} that it does not define"))
            };
            if inputs.iter().all(|input| input.name.as_ref() != Some(&name)) {
                inputs.push(Input {
                    is_background: true,
                    ..configured(config.sources.get_key_value(&name).ok_or_else(missing)?)
                });
            }
        }
        let of_server = |server| cluster_sources.iter().map(move |name| format!("{server}/{name}"));
        let picked = match () {
            () if clusters.is_empty() => flags.source.clone(),
            () if uses_config => config.servers.keys().flat_map(of_server).collect(),
            () => cluster_sources,
        };
        Ok(Self { inputs, servers, picked, is_site_server: false })
    }
}

/// Puts a source for each cluster in the place of a Slurm source that is to read others. Of several Slurm sources,
/// each gets those of `named` that its name or its `clusters` claims.
fn by_cluster(cli: &Cli, inputs: Vec<Input>, named: &[String]) -> Result<Vec<Input>, Error> {
    let is_alone = inputs.iter().filter(|input| input.is_slurm() && !input.is_background).count() == 1;
    let (mut all, mut unclaimed) = (Vec::new(), Vec::from_iter(named.iter().filter(|_| !inputs.is_empty())));
    for input in inputs {
        let SchedulerSettings::Slurm(own) = input.settings.clone() else {
            all.push(input);
            continue;
        };
        let mut own =
            qlens_slurm::Settings { timeout_s: cli.reading.source_timeout.or(own.timeout_s), ..own };
        let mut keeps_name = true;
        if !named.is_empty() && !input.is_background {
            let claims = |name: &&String| {
                is_alone
                    || *name == ALL_CLUSTERS
                    || input.name.as_ref() == Some(name)
                    || own.clusters.contains(name)
            };
            let claimed: Vec<String> = named.iter().filter(claims).cloned().collect();
            unclaimed.retain(|name| !claimed.contains(name));
            let means_itself = |name: &String| {
                input.name.as_ref() == Some(name) || (name == ALL_CLUSTERS && own.slurmrestd.is_some())
            };
            match &claimed[..] {
                [] => continue,
                [only] if means_itself(only) && !own.clusters.contains(only) => {}
                _ => (keeps_name, own.clusters) = (own.clusters == claimed, claimed),
            }
        }
        match own.each_cluster() {
            Err(error @ Error::Usage(_)) => return Err(error),
            Err(error) => all.push(Input { failure: Some(error), ..input }),
            Ok(clusters) if clusters.is_empty() => all.push(input),
            Ok(clusters) => {
                // The history goes by a source's name, which must therefore never pass to another cluster.
                let is_fixed = keeps_name && clusters.len() == 1 && own.clusters != [ALL_CLUSTERS];
                all.extend(clusters.into_iter().map(|(cluster, settings)| {
                    let name = input.name.as_ref().filter(|_| is_fixed).unwrap_or(&cluster);
                    let one = Input::new(cli, Some(name), SchedulerSettings::Slurm(settings), None);
                    Input { is_background: input.is_background, ..one }
                }));
            }
        }
    }
    match unclaimed.first() {
        Some(name) => Err(Error::Usage(format!(
            "say with --source NAME which Slurm source reaches the cluster {name:?}"
        ))),
        None => Ok(all),
    }
}

/// Settings also shape how replies are read, so saved ones use those of their own source: the one
/// that flags give, else the one of their name, else the only one of their kind.
fn settings_for(
    capture: &Capture,
    flagged: &[SchedulerSettings],
    config: &ConfigFile,
) -> Result<SchedulerSettings, Error> {
    let is_kind = |scheduler: &&SchedulerSettings| scheduler.kind() == capture.kind;
    let configured: Vec<&SchedulerSettings> = config.sources.values().filter(is_kind).collect();
    let only = if let [only] = configured[..] { Some(only) } else { None };
    let own = flagged.iter().find(is_kind).or(config.sources.get(&capture.name).filter(is_kind)).or(only);
    let unknown = || {
        Error::unreadable(&capture.name, format!("a snapshot of kind {:?} needs a newer qlens", capture.kind))
    };
    own.cloned().or_else(|| SchedulerSettings::all().iter().find(is_kind).cloned()).ok_or_else(unknown)
}

/// A source that is left out stays in the background if a picked one hands work to it.
fn picked(mut inputs: Vec<Input>, names: &[String]) -> Result<Vec<Input>, Error> {
    let own_names: Vec<String> = inputs.iter().filter_map(|input| input.name.clone()).collect();
    let goes_by = |input: &Input, name: &String| {
        qlens_report::goes_by(
            name,
            (input.name.as_deref(), input.source.kind()),
            own_names.iter().map(String::as_str),
        )
    };
    if let Some(unknown) = names.iter().find(|name| !inputs.iter().any(|input| goes_by(input, name))) {
        let known: Vec<&str> =
            inputs.iter().map(|input| input.name.as_deref().unwrap_or(input.source.kind())).collect();
        return Err(qlens_report::no_such_source(unknown, &known));
    }
    for input in &mut inputs {
        input.is_background |= !names.is_empty() && !names.iter().any(|name| goes_by(input, name));
    }
    let picked = inputs.iter().filter(|input| !input.is_background);
    let linked = Vec::from_iter(picked.flat_map(|input| input.second_queues.clone()));
    inputs.retain(|input| {
        !input.is_background || input.name.as_ref().is_some_and(|name| linked.contains(name))
    });
    Ok(inputs)
}
