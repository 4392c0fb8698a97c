//! Every way in which qlens sends a token over HTTP.

use serde_json::json;

use crate::support::Sandbox;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transport {
    Slurmrestd,
    Kubernetes,
    GitHub,
    Server,
    Webhook,
    Otlp,
}

use Transport::{GitHub, Kubernetes, Otlp, Server, Slurmrestd, Webhook};

pub(crate) const SOURCES: [Transport; 4] = [Slurmrestd, Kubernetes, GitHub, Server];
pub(crate) const ALL: [Transport; 6] = [Slurmrestd, Kubernetes, GitHub, Server, Webhook, Otlp];
pub(crate) const TOKEN: &str = "hunter2-0123456789abcdef";

impl Transport {
    /// A sandbox that sends [`TOKEN`] to `url`, and the arguments that make it do so.
    pub(crate) fn to(self, url: &str) -> (Sandbox, String) {
        let sandbox = Sandbox::new();
        sandbox.write("token", format!("\u{feff}# for qlens\r\nexport THE_TOKEN=\"{TOKEN}\"\r\n"));
        let kubeconfig = json!({"current-context": "a", "users": [{"name": "a", "user": {"token": TOKEN}}],
            "clusters": [{"name": "a", "cluster": {"server": url}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}]});
        sandbox.write("kubeconfig", kubeconfig.to_string());
        let source = |table: String| {
            sandbox.configure(&format!("[sources.a]\n{table}"));
            "queue".to_owned()
        };
        let file = "token_file = '~/token'";
        let collect = "collect pools --from odd --source kueue --once --retries 0 --sink";
        let arguments = match self {
            Slurmrestd => {
                source(format!("kind = 'slurm'\nslurmrestd = '{url}'\napi_version = 'v0.0.45'\n{file}"))
            }
            Kubernetes => source("kind = 'kueue'".into()),
            GitHub => source(format!("kind = 'github'\nrepos = ['a/b']\napi_url = '{url}'\n{file}")),
            Server => source(format!("kind = 'qlens'\nurl = '{url}'\n{file}")),
            Webhook => format!("{collect} webhook -o url={url} -o token_file=token"),
            Otlp => format!("{collect} otel -o otel_endpoint={url}"),
        };
        (sandbox, arguments)
    }
}
