use std::path::Path;

use anyhow::Result;
use qlens_model::{Error, Shape, Topic};

use super::{Session, wait};
use crate::cli::Patience;
use crate::schedulers::Scheduler;
use crate::shape_flags::ShapeFlags;
use crate::{Outcome, saved, views};

pub(super) fn run(
    session: &Session,
    script: Option<&Path>,
    flags: &ShapeFlags,
    patience: Option<&Patience>,
) -> Result<Outcome> {
    let mut shape = script.map(shape_in).transpose()?.unwrap_or_default();
    flags.apply_to(&mut shape)?;
    shape.user = match &session.cli.view.user[..] {
        [] => None,
        [user] => Some(user.clone()),
        _ => {
            return Err(Error::Usage("fit applies one user's limits, so --user takes one name".into()).into());
        }
    };
    let filter = session.cli.filter(None);
    if !filter.pools.is_empty() {
        shape.pools.clone_from(&filter.pools);
    }
    if shape.is_empty() && script.is_none() {
        if patience.is_some() {
            return Err(Error::Usage("--wait needs a shape to wait for, such as --gres=gpu:4".into()).into());
        }
        let classes = session.config.classes();
        return session.answer(
            &[Topic::Fit],
            &filter,
            |survey| survey.stock(&classes, shape.user.as_deref()),
            views::stock,
        );
    }
    match patience {
        Some(patience) => wait::for_shape(session, &shape, patience),
        None => session.answer(&[Topic::Fit, Topic::Plan], &filter, |survey| survey.fit(&shape), views::fit),
    }
}

fn shape_in(path: &Path) -> Result<Shape, Error> {
    let usage = |error: Error| Error::Usage(error.to_string());
    let (name, body) = saved::body(path).map_err(usage)?;
    let text = body.text().map_err(|cause| usage(Error::unreadable(&name, cause)))?;
    let native = Scheduler::all().into_iter().find_map(|scheduler| scheduler.source(None).shape_in(&text));
    native
        .unwrap_or_else(|| Shape::from_script(&text))
        .map_err(|cause| usage(Error::unreadable(&name, cause)))
}
