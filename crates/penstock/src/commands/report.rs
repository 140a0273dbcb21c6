use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use penstock_report::Dashboard;
use penstock_results::Store;

use crate::{
    Failure,
    db_option::DbOption,
    output::{Output, write_file},
    trend_options::TrendOptions,
};

#[derive(clap::Args)]
pub struct Args {
    /// Runs by number or label. The first of several is the baseline
    #[arg(value_name = "RUN", default_value = "last")]
    runs: Vec<String>,
    /// Add the runs that the same `bench --kube` made on the other nodes
    #[arg(long, conflicts_with = "dashboard")]
    nodes: bool,
    #[command(flatten)]
    db: DbOption,
    /// The file to write [default: penstock-report.html, or standard output for Markdown]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A self-contained page, or a few tables [default: markdown if FILE ends in .md, or else html]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write a site of all the store's trends and runs to this folder instead
    #[arg(long, value_name = "DIR", conflicts_with_all = ["runs", "output", "format"])]
    dashboard: Option<PathBuf>,
    #[command(flatten, next_help_heading = "With --dashboard")]
    trends: TrendOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Html,
    Markdown,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let db = args.db.path();
    let store = Store::open_existing(&db)?;
    if let Some(folder) = &args.dashboard {
        return write_dashboard(folder, &store, &args.trends);
    }
    let mut ids = args.runs.iter().map(|name| store.find(name)).collect::<Result<Vec<_>, _>>()?;
    for id in ids.clone().into_iter().filter(|_| args.nodes) {
        let batch = store
            .batch_of(id)?
            .ok_or_else(|| Failure::input(format!("`bench --kube` did not make run {id} in this store")))?;
        ids.extend(Vec::from_iter(batch.runs.into_iter().filter(|run| !ids.contains(run))));
    }
    let runs = ids.into_iter().map(|id| store.run(id)).collect::<Result<Vec<_>, _>>()?;
    let extension = args.output.as_deref().and_then(Path::extension);
    let is_markdown = extension.is_some_and(|extension| extension.eq_ignore_ascii_case("md"));
    let format = args.format.unwrap_or(if is_markdown { Format::Markdown } else { Format::Html });
    let (text, path) = match (format, args.output) {
        (Format::Html, path) => (penstock_report::html(&runs), path.unwrap_or("penstock-report.html".into())),
        (Format::Markdown, Some(path)) => (penstock_report::markdown(&runs), path),
        (Format::Markdown, None) => return Output::default().print(&(), penstock_report::markdown(&runs)),
    };
    if identity(&path).is_some_and(|output| identity(&db) == Some(output)) {
        return Err(Failure::input(format!("{} is the result store, which would be lost", path.display())));
    }
    write_file(&path, &text)?;
    tracing::info!("wrote {}", path.display());
    Ok(())
}

fn write_dashboard(folder: &Path, store: &Store, options: &TrendOptions) -> Result<(), Failure> {
    let index = folder.join("index.html");
    if fs::read(&index).is_ok_and(|page| !String::from_utf8_lossy(&page).contains("penstock trends")) {
        return Err(Failure::input(format!("{} is no dashboard, and would be lost", index.display())));
    }
    let history = store.history()?;
    let findings = options.findings(&history, None)?;
    let write = |name: &str, page: &str| {
        let path = folder.join(name);
        // If this fails, the write says why.
        let _ = path.parent().map(fs::create_dir_all);
        write_file(&path, page)
    };
    for run in &history.runs {
        write(&Dashboard::run_page(run), &penstock_report::html(&[store.run(run.id)?]))?;
    }
    Dashboard { history: &history, findings: &findings }
        .pages()
        .try_for_each(|(name, page)| write(&name, &page))?;
    tracing::info!("wrote {}", index.display());
    Ok(())
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}
