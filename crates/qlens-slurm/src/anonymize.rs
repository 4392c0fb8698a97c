//! A capture without people, projects or free text.
//!
//! It is rewritten from the records, so only fields that qlens reads can survive. Nodes,
//! partitions, features and QOS keep their names, which a report on placement needs.

use qlens_model::{Capture, Error, Pseudonyms, Reply};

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
    anonymous.replies.push(Reply::new(
        "records.json",
        Vec::new(),
        text.map_err(|cause| Error::Unavailable(cause.to_string()))?,
    ));
    Ok(anonymous)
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
    let name = if ["root", "ALL"].contains(&name) { name.to_owned() } else { names.of(kind, name) };
    let id = id.map(|id| format!("({})", names.of("", id))).unwrap_or_default();
    format!("{}{name}{id}", &written[..written.len() - bare.len()])
}
