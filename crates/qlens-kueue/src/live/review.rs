//! Whose token this is, and which workloads they may list. The API server stores neither kind of review.

use std::time::Duration;

use qlens_model::{Clearance, Error};
use serde_json::{Value, json};

use super::block_on;
use super::client::ApiConnection;
use crate::Settings;
use crate::objects::GROUP;

const TIMEOUT: Duration = Duration::from_secs(10);

/// With no namespace `claimed`, a service account is taken to mean its own.
pub(crate) fn clearance(settings: &Settings, token: &str, claimed: Option<&str>) -> Result<Clearance, Error> {
    block_on(async {
        let no_cluster = || Error::Unavailable("there is no kubeconfig context or in-cluster account".into());
        let client = ApiConnection::connect(settings, TIMEOUT).await?.ok_or_else(no_cluster)?;
        let review = client.review("authentication", "TokenReview", json!({"token": token})).await?;
        if review["authenticated"] != true {
            return Ok(Clearance::Invalid);
        }
        let user = &review["user"];
        let of_account =
            user["username"].as_str().and_then(|name| name.strip_prefix("system:serviceaccount:"));
        Ok(match claimed.or(of_account.and_then(|name| name.split(':').next())) {
            _ if may_list(&client, user, None).await? => Clearance::All,
            None => Clearance::Unnamed,
            Some(own) if may_list(&client, user, Some(own)).await? => Clearance::Own(own.into()),
            Some(_) if claimed.is_none() => Clearance::Unnamed,
            Some(_) => Clearance::Denied,
        })
    })
}

async fn may_list(client: &ApiConnection, user: &Value, namespace: Option<&str>) -> Result<bool, Error> {
    let spec = json!({
        "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
        "resourceAttributes": {"verb": "list", "group": GROUP, "resource": "workloads", "namespace": namespace},
    });
    Ok(client.review("authorization", "SubjectAccessReview", spec).await?["allowed"] == true)
}
