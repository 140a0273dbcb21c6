//! Puts every command in the manual to the real parser, without running it.

use std::{fs, path::Path};

use clap::{Parser, error::ErrorKind};

use crate::cli::CommandLine;

/// On this page, a command within a sentence or a table is meant to be typed as it stands.
const PHRASEBOOK: &str = "coming-from.md";

/// Each piece of shell in a page, and whether it is a block of its own.
fn code_in(page: &str) -> Vec<(String, bool)> {
    let mut code = Vec::new();
    for (index, part) in page.split("```").enumerate() {
        if index % 2 == 0 {
            code.extend(part.split('`').skip(1).step_by(2).map(|span| (span.replace('\n', " "), false)));
        } else if let Some(block) = part.strip_prefix("sh\n") {
            code.push((block.replace("\\\n", " "), true));
        }
    }
    code
}

/// The text from each `penstock` that is run to the end of its arguments.
fn commands_in(code: &str) -> impl Iterator<Item = &str> {
    code.match_indices("penstock ").filter_map(|(at, name)| {
        let before = code[..at].rsplit('\n').next()?;
        let is_own_word = before.is_empty() || before.ends_with([' ', '(']);
        let is_value =
            before.split_whitespace().next_back().is_some_and(|it| it.starts_with('-') && it != "--");
        let has_command = code[at + name.len()..].starts_with(|first: char| first.is_ascii_lowercase());
        (is_own_word && has_command && !is_value && !before.contains("# "))
            .then(|| until_operator(&code[at..]))
    })
}

fn until_operator(text: &str) -> &str {
    let mut quote = None;
    let end = text.find(|letter: char| {
        match quote {
            Some(open) if open == letter => quote = None,
            None if "'\"".contains(letter) => quote = Some(letter),
            _ => {}
        }
        quote.is_none() && "|&;<>)#\n".contains(letter)
    });
    &text[..end.unwrap_or(text.len())]
}

fn mistake_in(command: &str, is_whole: bool) -> Option<String> {
    // The parser looks a pod's networks up, and there is no pod here.
    let command = command.replace("network:", "packet:").replace("$PORTS", "--port tap:a --port tap:b");
    let Some(words) = shlex::split(&command) else { return Some("a quote is left open".into()) };
    let error = CommandLine::try_parse_from(words).err()?;
    let is_fine = match error.kind() {
        ErrorKind::DisplayHelp => true,
        ErrorKind::MissingRequiredArgument | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => !is_whole,
        // As in a mention of `--profile`.
        ErrorKind::InvalidValue => !is_whole && error.to_string().contains("a value is required"),
        _ => false,
    };
    (!is_fine).then(|| error.to_string().lines().take(2).collect())
}

/// How many commands a page has, and what is wrong with them. One with gaps to fill is passed over.
fn check(name: &str, page: &str) -> (usize, Vec<String>) {
    let (mut count, mut mistakes) = (0, Vec::new());
    for (code, is_block) in code_in(page) {
        for command in commands_in(&code).filter(|it| ["...", "[", "${"].iter().all(|gap| !it.contains(gap)))
        {
            count += 1;
            let mistake = mistake_in(command, is_block || name == PHRASEBOOK);
            mistakes.extend(mistake.map(|mistake| format!("{name}: `{command}`: {mistake}")));
        }
    }
    (count, mistakes)
}

#[test]
fn the_manual_has_only_commands_that_parse() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let docs = fs::read_dir(project.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let (mut count, mut mistakes) = (0, Vec::new());
    for path in docs.chain([project.join("README.md")]).filter(|it| it.extension() == Some("md".as_ref())) {
        let name = path.file_name().unwrap().to_string_lossy();
        let (more, found) = check(&name, &fs::read_to_string(&path).unwrap());
        count += more;
        mistakes.extend(found);
    }
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
    assert!(count > 200, "only {count} commands were found");
}

#[test]
fn a_wrong_command_is_found_wherever_it_stands() {
    let page = "`penstock show port` and `penstock run`\n```sh\n\
        sudo penstock bench \\\n --size big # penstock itself\n\
        true | penstock run\n\
        a=$(penstock show ports --json) && penstock top --fast\n```";
    let (count, mistakes) = check("a.md", page);
    assert_eq!((count, mistakes.len()), (6, 4), "{mistakes:#?}");
    assert_eq!(check(PHRASEBOOK, "`penstock run`").1.len(), 1);
}
