//! The other clusters of one accounting database, as Slurm's `-M` reaches them.

use qlens_model::Error;

use super::CLUSTER_VARIABLE;
use crate::{Settings, Slurm};

impl Settings {
    /// The name that stands for every cluster.
    pub const ALL_CLUSTERS: &str = "all";

    /// One for each of [`Settings::clusters`], or else of `SLURM_CLUSTERS`, with its name. Empty if neither names any.
    pub fn each_cluster(&self) -> Result<Vec<(String, Self)>, Error> {
        let is_local = self.ssh.is_none() && self.slurmrestd.is_none();
        let inherited =
            self.cluster().map(str::to_owned).or(std::env::var(CLUSTER_VARIABLE).ok().filter(|_| is_local));
        let lists = if self.clusters.is_empty() { inherited.as_slice() } else { &self.clusters };
        if self.slurmrestd.is_some() && !self.clusters.is_empty() {
            return Err(Error::Usage(
                "slurmrestd serves one cluster; give each cluster's own URL as a source".into(),
            ));
        }
        let mut names: Vec<String> = Vec::new();
        for name in
            lists.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty())
        {
            for name in
                if name == Self::ALL_CLUSTERS { self.registered_clusters()? } else { vec![name.to_owned()] }
            {
                names.extend((!names.contains(&name)).then_some(name));
            }
        }
        let of_one = |name: String| {
            let mut one = Self { clusters: Vec::new(), ..self.clone() };
            one.env.insert(CLUSTER_VARIABLE.into(), name.clone());
            (name, one)
        };
        Ok(names.into_iter().map(of_one).collect())
    }

    /// One whose controller has no address has never run, or was shut down, and Slurm's own `-M all` passes it over.
    fn registered_clusters(&self) -> Result<Vec<String>, Error> {
        let request = ["sacctmgr", "-n", "-P", "show", "cluster", "format=Cluster,ControlPort"];
        let text = Slurm::new(self.clone()).run(&request)?.text()?;
        let rows = text.lines().filter_map(|line| line.trim().split_once('|'));
        let names: Vec<String> =
            rows.filter(|(_, port)| !["", "0"].contains(port)).map(|(name, _)| name.into()).collect();
        if names.is_empty() {
            return Err(Error::Unavailable("`sacctmgr show cluster` lists no cluster that is up".into()));
        }
        Ok(names)
    }
}
