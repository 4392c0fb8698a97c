//! `qlens mcp`, asked by a real client.

use std::process::Command;

use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::transport::TokioChildProcess;
use rmcp::{RoleClient, ServiceExt};
use serde_json::Value;
use tokio::runtime::Runtime;

pub(crate) struct Agent {
    client: RunningService<RoleClient, ()>,
    runtime: Runtime,
}

impl Agent {
    /// `command` is `qlens mcp`.
    pub(crate) fn start(command: Command) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let connect =
            async { ().serve(TokioChildProcess::new(tokio::process::Command::from(command)).unwrap()).await };
        Self { client: runtime.block_on(connect).unwrap(), runtime }
    }

    pub(crate) fn tools(&self) -> Vec<rmcp::model::Tool> {
        self.runtime.block_on(self.client.list_all_tools()).unwrap()
    }

    /// Whether it is an error, and the text.
    pub(crate) fn call(&self, tool: &str, arguments: &Value) -> (bool, String) {
        let request = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(arguments.as_object().unwrap().clone());
        let result = self.runtime.block_on(self.client.call_tool(request)).unwrap();
        (result.is_error == Some(true), result.content[0].as_text().unwrap().text.clone())
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _already_ended = self.runtime.block_on(self.client.close());
    }
}
