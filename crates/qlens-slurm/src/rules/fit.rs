//! How many copies of a shape exist, are free, and would start now in each partition.

use std::collections::BTreeMap;

use qlens_model::{Code, Error, Fit, Fits, Reason, Shape, words};

use super::applicant::{Admission, Applicant};
use super::ask::Ask;
use super::line::Line;
use super::packing::pack;
use super::usable::empty_rooms;
use super::{shortage, start_now};
use crate::cluster::{Bound, Cluster};
use crate::hostlist;

pub(super) fn fit(cluster: &Cluster, line: &Line, shape: &Shape) -> Result<Fits, Error> {
    hostlist::expand(shape.excluded_nodes.as_deref().unwrap_or_default()).map_err(Error::Usage)?;
    let mut fits = Fits::default();
    let mut note = |text: String| fits.notes.push(qlens_model::Note::on(&[], text));
    for (at, partition) in
        cluster.partitions.iter().enumerate().filter(|(_, partition)| shape.concerns(&partition.name))
    {
        let ask = Ask::new(cluster, partition, shape, Applicant::new(cluster, partition, shape))?;
        let row = ask.fit(line);
        if row.exists != Some(0) && ask.demand.memory().is_none() {
            note(
                "The site's default memory is unknown, so next to none is assumed. Give --mem to be sure."
                    .into(),
            );
        }
        if row.exists != Some(0) && partition.oversubscribes {
            note(format!(
                "{} lets jobs share CPUs (OverSubscribe=FORCE), so more may start there.",
                partition.name
            ));
        }
        if row.exists != Some(0) && row.now == Some(0) && line.turns.iter().any(|turn| turn.partition == at) {
            note("Your job is taken to rank last in line. With a high priority it starts sooner.".into());
        }
        if row.free.is_some_and(|free| free > 1 && row.nodes.values().sum::<u64>() > free) {
            note("A job spans nodes, and Slurm may pick others, so the number of copies can differ.".into());
        }
        if row.free > Some(0) && ask.demand.has_loose_cpus() {
            note(
                "Slurm wants --mincpus free on each node, but may take them unevenly from the nodes, so more \
                 copies may start. -c or --ntasks-per-node gives each node the same."
                    .into(),
            );
        }
        if let Some(qos) = ask.applicant.qos.filter(|qos| row.exists != Some(0) && cluster.may_preempt(qos)) {
            note(format!("QOS {qos} may preempt other jobs, so more may start than there is free room for."));
        }
        fits.rows.push(row);
    }
    Ok(fits)
}

impl Ask<'_> {
    fn fit(&self, line: &Line) -> Fit {
        let Self { cluster, partition, demand, .. } = self;
        let mut row = Fit { pool: partition.name.clone(), ..Fit::default() };
        let nothing = |row: Fit, short| Fit {
            exists: row.exists,
            free: Some(0),
            now: Some(0),
            short: Some(short),
            ..row
        };
        if partition.is_unlisted {
            row.short = Some(Reason::new(Code::Unknown, "None of its nodes is listed."));
            return row;
        }
        let size = match self.size() {
            Ok(size) => size,
            Err(short) => return nothing(Fit { exists: Some(0), ..row }, short),
        };
        row.exists = self
            .agreed(|bound| pack(cluster, demand, bound, empty_rooms(cluster, partition, bound), |_| true));
        let admission = self.admission();
        if let Admission::Refused(short) = admission {
            return nothing(row, short);
        }
        let partition_flag = format!("--partition={}", words::shell_word(&partition.name));
        row.submit = Some([vec![partition_flag], self.shape.flags()].concat().join(" "));

        let claim = self.claim();
        let free = self.agreed(|bound| {
            let mut nodes = BTreeMap::new();
            let copies = pack(cluster, demand, bound, claim.rooms(&partition.nodes, bound), |parts| {
                parts.iter().for_each(|(index, _)| *nodes.entry(*index).or_insert(0) += 1);
                true
            });
            (copies, nodes)
        });
        let Some((free, nodes)) = free else {
            row.short = Some(Reason::new(Code::Unknown, "The reply does not give each node's room."));
            return row;
        };
        if free == 0 {
            return nothing(row, shortage::now(cluster, partition, demand, &claim));
        }
        row.free = Some(free);
        row.nodes =
            nodes.into_iter().map(|(index, count)| (cluster.nodes[index].name.clone(), count)).collect();
        let folded = hostlist::fold(row.nodes.keys().map(String::as_str));
        row.details = row.details.field("node_list", folded.clone()).column("NODES", folded);
        (row.now, row.short) = start_now::count(self, line, &size, free, admission);
        row
    }

    fn agreed<T: PartialEq>(&self, answer: impl Fn(Bound) -> T) -> Option<T> {
        let is_exact = self.partition.nodes.iter().all(|index| self.cluster.nodes[*index].is_exact());
        if is_exact { Some(answer(Bound::Most)) } else { Bound::agreed(answer) }
    }
}
