//! A capture without people, projects or free text.
//!
//! It is rewritten from the records, so only fields that qlens reads can survive. Nodes,
//! partitions, features and QOS keep their names, which a report on placement needs.

use std::collections::BTreeSet;

use qlens_model::{Capture, Error, Person, Pseudonyms, Reply};

use crate::accounting_query::AccountingQuery;
use crate::formats::Records;
use crate::formats::fields::{
    AssociationField, ConfigField, JobField, NodeField, PartitionField, QosField, ReservationField,
    ShareField, UserField,
};
use crate::formats::record::{Field, Record};

#[derive(Clone, Copy)]
enum Treatment {
    Keep,
    /// Each name of a list becomes a pseudonym of this kind.
    Names(&'static str),
    /// The whole value becomes one.
    Text(&'static str),
    Becomes(&'static str),
}

use Treatment::{Becomes, Keep, Names, Text};

const USER: Treatment = Names("user");
const ACCOUNT: Treatment = Names("account");
const GROUP: Treatment = Names("group");
const CLUSTER: Treatment = Names("cluster");
const RESERVATION: Treatment = Names("reservation");

pub(crate) fn anonymize(capture: &Capture, names: &mut Pseudonyms) -> Result<Capture, Error> {
    let mut records = Records::read(capture)?;
    names.keep_for_insiders(&["cluster"]);
    if let Some(person) = names.audience().person().cloned() {
        keep_own(&records, &person, names);
    }
    let mut anonymous = capture.clone();
    anonymous.name = renamed(names, "cluster", &capture.name);
    anonymous.user = capture.user.as_ref().map(|user| renamed(names, "user", user));
    anonymous.groups = capture
        .groups
        .as_ref()
        .map(|groups| groups.iter().map(|group| renamed(names, "group", group)).collect());
    scrub_all(&mut records, names);

    let text = serde_json::to_string(&AnonymizedRecords { meta: "data_parser/qlens", records: &records });
    // A failure replays by its status; its request and its message can hold names.
    anonymous.replies.retain(|reply| !reply.succeeded());
    for reply in &mut anonymous.replies {
        reply.request.retain(|word| !word.contains('=') || word.starts_with('/'));
        (reply.stderr, reply.body) = ("(message removed)".into(), Vec::new().into());
    }
    let requests =
        capture.replies.iter().filter(|reply| reply.succeeded()).filter_map(|reply| coverage(reply, names));
    let numbered = requests
        .enumerate()
        .map(|(number, request)| Reply::new(format!("asked-{number}.txt"), request, String::new()));
    anonymous.replies.extend(numbered);
    anonymous.replies.push(Reply::new(
        "records.json",
        Vec::new(),
        text.map_err(|cause| Error::Unavailable(cause.to_string()))?,
    ));
    Ok(anonymous)
}

/// The part of a request that tells which ended jobs cannot be missing.
fn coverage(reply: &Reply, names: &mut Pseudonyms) -> Option<Vec<String>> {
    if reply.request.windows(2).any(|pair| pair == ["-t", "all"]) {
        return Some(["(squeue)", "-t", "all"].map(Into::into).into());
    }
    let mut query = AccountingQuery::of(reply)?;
    query.users.iter_mut().for_each(|user| *user = renamed(names, "user", user));
    query.name = query.name.map(|name| names.of("job", &name));
    Some([vec![AccountingQuery::REQUEST_ALONE.into()], query.arguments()].concat())
}

/// The names of their groups, their jobs, their accounts and those above, and the reservations that list any of them.
fn keep_own(records: &Records, Person { name, groups }: &Person, names: &mut Pseudonyms) {
    let (mut accounts, groups) = (BTreeSet::new(), groups.as_deref().unwrap_or_default());
    names.keep("user", name);
    groups.iter().for_each(|group| names.keep("group", group));
    let jobs = records.jobs.iter().chain(&records.accounted).flatten();
    for job in jobs.filter(|job| job.name(JobField::User).as_ref() == Some(name)) {
        names.keep("job", job.raw(JobField::Name));
        names.keep("reservation", job.raw(JobField::Reservation));
        accounts.extend(job.name(JobField::Account));
    }
    let associations = || records.associations.iter().flatten();
    let own = associations().filter(|row| row.name(AssociationField::User).as_ref() == Some(name));
    let mut due = Vec::from_iter(own.filter_map(|row| row.name(AssociationField::Account)));
    due.extend(std::mem::take(&mut accounts));
    while let Some(account) = due.pop() {
        if accounts.insert(account.to_lowercase()) {
            let rows = associations().filter(|row| row.raw(AssociationField::Account) == account);
            due.extend(rows.filter_map(|row| row.name(AssociationField::Parent)));
        }
    }
    accounts.iter().for_each(|account| names.keep("account", account));
    for row in records.reservations.iter().flatten() {
        if row.lists(ReservationField::Users, name)
            || accounts.iter().any(|account| row.lists(ReservationField::Accounts, account))
            || groups.iter().any(|group| row.lists(ReservationField::Groups, group))
        {
            names.keep("reservation", row.raw(ReservationField::Name));
        }
    }
}

#[derive(serde::Serialize)]
struct AnonymizedRecords<'a> {
    /// Marks the file as Slurm's for `--from`.
    meta: &'static str,
    #[serde(flatten)]
    records: &'a Records,
}

fn scrub_all(records: &mut Records, names: &mut Pseudonyms) {
    // Without its name, the cluster's own limits could no longer be told from those of others.
    if let Some((cluster, associations)) = records.cluster.take().zip(records.associations.as_mut()) {
        associations.retain(|row| row.get(AssociationField::Cluster).is_none_or(|name| name == cluster));
    }
    scrub(records.jobs.iter_mut().chain(&mut records.accounted).flatten(), names, |field, job| match field {
        JobField::Name => Text("job"),
        JobField::User | JobField::Uid => USER,
        JobField::Account => ACCOUNT,
        JobField::Cluster => CLUSTER,
        JobField::Reservation => RESERVATION,
        // One reason quotes accounts, and accounting says who cancelled a job.
        JobField::Reason if job.raw(field).contains("permitted") => Becomes("AccountNotAllowed"),
        JobField::State if job.raw(field).starts_with("CANCELLED by") => Becomes("CANCELLED"),
        _ => Keep,
    });
    scrub(records.nodes.iter_mut().flatten(), names, |field, _| match field {
        NodeField::Reason => Becomes(""),
        NodeField::Owner => USER,
        _ => Keep,
    });
    scrub(records.partitions.iter_mut().flatten(), names, |field, _| match field {
        PartitionField::AllowGroups => GROUP,
        PartitionField::AllowAccounts | PartitionField::DenyAccounts => ACCOUNT,
        _ => Keep,
    });
    scrub(records.reservations.iter_mut().flatten(), names, |field, _| match field {
        ReservationField::Name => RESERVATION,
        ReservationField::Users => USER,
        ReservationField::Groups => GROUP,
        ReservationField::Accounts => ACCOUNT,
        _ => Keep,
    });
    scrub(records.share_rows.iter_mut().flatten(), names, |field, row| match field {
        ShareField::Name if row.lists(ShareField::Kind, "USER") => USER,
        ShareField::User => USER,
        ShareField::Name | ShareField::Account | ShareField::Parent => ACCOUNT,
        _ => Keep,
    });
    scrub(records.associations.iter_mut().flatten(), names, |field, _| match field {
        AssociationField::Cluster => CLUSTER,
        AssociationField::User => USER,
        AssociationField::Account | AssociationField::Parent => ACCOUNT,
        _ => Keep,
    });
    scrub(records.qos.iter_mut().flatten(), names, |field, row| match field {
        QosField::User if row.count(field).is_some() => Names(""),
        QosField::User => USER,
        QosField::Account => ACCOUNT,
        _ => Keep,
    });
    scrub(
        records.users.iter_mut().flatten(),
        names,
        |field, _| if field == UserField::Name { USER } else { Keep },
    );
    scrub(records.config.iter_mut(), names, |field, _| match field {
        ConfigField::Cluster => CLUSTER,
        ConfigField::SlurmUser => USER,
        _ => Keep,
    });
}

fn scrub<'a, F: Field>(
    records: impl Iterator<Item = &'a mut Record<F>>,
    names: &mut Pseudonyms,
    treatment: impl Fn(F, &Record<F>) -> Treatment,
) {
    for record in records {
        let mut clean = Record::default();
        for (field, value) in record.iter() {
            match treatment(field, record) {
                Becomes(text) => clean.set(field, text),
                Text(kind) => clean.set(field, &names.of(kind, value)),
                Names(kind) if record.get(field).is_some() => {
                    clean.set(
                        field,
                        &value
                            .split(',')
                            .map(|name| renamed(names, kind, name))
                            .collect::<Vec<_>>()
                            .join(","),
                    );
                }
                Keep | Names(_) => clean.set(field, value),
            }
        }
        *record = clean;
    }
}

/// Keeps what Slurm writes around a name: an indent, a `-` that denies, and an id, which is renumbered.
fn renamed(names: &mut Pseudonyms, kind: &'static str, written: &str) -> String {
    let bare = written.trim_start_matches([' ', '-']);
    let (name, id) =
        bare.split_once('(').map_or((bare, None), |(name, id)| (name, Some(id.trim_end_matches(')'))));
    let name = match name {
        "root" | "ALL" => name.to_owned(),
        // Slurm reads an account's name in any case.
        _ if kind == "account" => names.of(kind, &name.to_lowercase()),
        _ => names.of(kind, name),
    };
    let id = id.map(|id| format!("({})", names.of("", id))).unwrap_or_default();
    format!("{}{name}{id}", &written[..written.len() - bare.len()])
}
