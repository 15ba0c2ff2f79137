//! `freshet udf`: the built-in UDFs, served to Kapacitor.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Args, CommandFactory};
use freshet::Summary;
use freshet::udf::{Server, Udf, built_in};

use crate::cli::Cli;
use crate::signals::until_done;
use crate::{Failure, logging};

#[derive(Args)]
pub struct Udfs {
    /// The UDFs to serve
    #[arg(value_name = "NAME", required = true, value_parser = by_name())]
    udfs: Vec<Udf>,
    /// A Unix socket for each NAME, in the same order [default: standard input and output]
    #[arg(long = "socket", value_name = "PATH")]
    sockets: Vec<PathBuf>,
}

fn by_name() -> impl TypedValueParser<Value = Udf> {
    let names = built_in()
        .into_iter()
        .map(|udf| PossibleValue::new(udf.name()));
    PossibleValuesParser::new(names).try_map(|name| {
        built_in()
            .into_iter()
            .find(|udf| udf.name() == name)
            .ok_or("there is no such UDF")
    })
}

pub fn run(Udfs { udfs, sockets }: Udfs) -> Result<ExitCode, Failure> {
    let as_child = udfs.len() == 1 && sockets.is_empty();
    if !as_child && udfs.len() != sockets.len() {
        let advice =
            "give one --socket for each NAME; only a single UDF can use standard input and output";
        Cli::command()
            .error(ErrorKind::WrongNumberOfValues, advice)
            .exit();
    }
    tracing::subscriber::set_global_default(logging::subscriber(tracing::Level::INFO, false))?;
    until_done(async |stop| {
        if as_child {
            udfs[0].serve_stdio(&stop).await?;
        } else {
            Server::bind(udfs.into_iter().zip(sockets))
                .await?
                .serve(&stop)
                .await;
        }
        Ok(Summary::default())
    })?;
    Ok(ExitCode::SUCCESS)
}
