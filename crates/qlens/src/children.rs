//! A read that is cut short must not leave `squeue` or `ssh` running.

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, Signal, System};

/// Ends every process below this one. They cannot be signalled as a group, which may also hold the
/// script that started qlens.
pub(crate) fn end_all() {
    let Ok(mut system) = System::new() else { return };
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let mut parents = vec![Pid::from_u32(std::process::id())];
    while let Some(parent) = parents.pop() {
        for child in system.processes().values().filter(|process| process.parent() == Some(parent)) {
            child.kill_with(Signal::Term);
            parents.push(child.pid());
        }
    }
}
