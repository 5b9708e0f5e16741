//! Prints what the Rust binding answers. test_bindings.py has the commands and the format.
#![forbid(unsafe_code)]

use std::borrow::Cow;
use std::ffi::CStr;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::{env, mem, thread};

use symd::{Answer, Client, Flags, Registers, Sample, Snapshot, Stack, UnwindOptions};

type Done = Result<(), Box<dyn std::error::Error>>;

const OPTIONS: UnwindOptions = UnwindOptions {
    frame_limit: 0,
    flags: Flags::DEMANGLE,
};

fn numbers(words: &[String]) -> Vec<u64> {
    words.iter().map(|word| word.parse().unwrap()).collect()
}

fn text(name: Option<&CStr>) -> Cow<'_, str> {
    name.unwrap_or_default().to_string_lossy()
}

fn print_frames(answer: &Answer) {
    for frame in answer.frames() {
        let [function, file] = [frame.function(), frame.file()].map(text);
        println!(
            "frame {function} {file} {} {}",
            frame.line(),
            frame.column()
        );
    }
}

fn print_answers(answers: &[Answer]) {
    for answer in answers {
        print_frames(answer);
        let name = text(answer.symbol_name());
        println!(
            "answer {} {name} {}",
            answer.status(),
            answer.symbol_start()
        );
    }
}

fn print_stack(stack: &Stack) {
    for (frame, answer) in stack.frames() {
        print_frames(answer);
        println!(
            "pc {} {} {}",
            frame.pc(),
            frame.found_by(),
            text(frame.path())
        );
    }
    println!("stop {}", stack.stop());
}

fn print_snapshot(snapshot: Snapshot) -> Done {
    let fault_addr = snapshot.fault_addr().unwrap_or(0);
    println!(
        "process {} {} {fault_addr}",
        snapshot.pid(),
        snapshot.signal()
    );
    for module in snapshot.modules() {
        let id: Vec<_> = module
            .build_id()
            .iter()
            .map(|b| format!("{b:02x}"))
            .collect();
        println!(
            "module {} {} {}",
            text(module.path()),
            id.concat(),
            module.range().start
        );
    }
    for (thread, stack) in snapshot.threads().iter().zip(&snapshot.unwind(OPTIONS)?) {
        println!("thread {} {}", thread.tid(), u8::from(thread.crashed()));
        print_stack(stack);
    }
    Ok(())
}

fn lookup(client: Client, args: &[String]) -> Done {
    let by_path = client.open(&args[0])?;
    let by_fd = client.open_fd(File::open(&args[0])?, None)?;
    let by_id = client.open_build_id(&by_path.build_id())?;
    assert!(by_path.symbolize(&[], Flags::NONE)?.is_empty());
    let batches =
        [by_path, by_fd, by_id].map(|m| m.symbolize(&numbers(&args[1..]), Flags::DEMANGLE));
    drop(client);
    for batch in batches {
        print_answers(&batch?);
    }
    Ok(())
}

fn rules(client: Client, args: &[String]) -> Done {
    let module = client.open(&args[0])?;
    let listed = module.list_rules()?;
    let starts: Vec<_> = listed.iter().map(|answer| answer.range().start).collect();
    let found = module.rules(&starts, Flags::NONE)?;
    drop(module);
    drop(client);
    for answer in listed.iter().chain(&found) {
        let (rule, range) = (answer.rule().unwrap(), answer.range());
        let register = symd::register_name(rule.machine(), rule.cfa().column());
        let cfa = match rule.expression(rule.cfa()) {
            [] => format!("{}{:+}", register.unwrap(), rule.cfa().operand()),
            _ => "expression".into(),
        };
        println!(
            "rule {} {} {cfa} {}",
            range.start,
            range.end,
            rule.registers().len()
        );
    }
    Ok(())
}

fn process(client: Client, args: &[String]) -> Done {
    let flags = Flags::DEMANGLE | Flags::RETURN_ADDRESSES;
    let answers = client
        .open_process(args[0].parse()?)?
        .symbolize(&numbers(&args[1..]), flags)?;
    drop(client);
    print_answers(&answers);
    Ok(())
}

fn mapped(client: Client, args: &[String]) -> Done {
    let (n, module) = (numbers(&args[1..]), client.open(&args[0])?);
    let mut space = client.new_space(0)?;
    space.map(n[0]..n[1], n[2], Some(&module), None)?;
    print_answers(&space.symbolize(&n[3..], Flags::NONE)?);
    space.unmap(n[0]..n[1])?;
    print_answers(&space.symbolize(&n[3..], Flags::NONE)?);
    Ok(())
}

fn unwind(client: Client, args: &[String]) -> Done {
    let (n, space) = (numbers(&args[2..]), client.open_process(args[0].parse()?)?);
    let sample = Sample {
        registers: &Registers::from_perf(0, n[1], &n[2..])?,
        stack_addr: n[0],
        stack: &fs::read(&args[1])?,
    };
    space
        .unwind(&[sample, sample], OPTIONS)?
        .iter()
        .for_each(print_stack);
    Ok(())
}

/// Most misuse does not compile, which test_bindings.py checks.
fn misuse(client: Client, args: &[String]) -> Done {
    let (path, batch) = (&args[0], numbers(&args[1..]));
    let kind = |suffix| client.open(format!("{path}{suffix}")).err().unwrap().kind();
    assert_eq!(kind(".missing"), ErrorKind::NotFound);
    assert_eq!(kind("\0"), ErrorKind::InvalidInput);

    let other = Client::with_options(&symd::Options {
        no_map: true,
        ..Default::default()
    })?;
    let foreign = other.open(path)?;
    assert!(client
        .new_space(0)?
        .map(0..1, 0, Some(&foreign), None)
        .is_err());
    mem::forget(client.open(path)?);
    mem::forget(client.open_process(std::process::id())?);

    let path = path.clone();
    let work = move || {
        let module = client.open(path)?;
        module.symbolize(&batch, Flags::NONE)
    };
    print_answers(&thread::spawn(work).join().unwrap()?);
    Ok(())
}

fn main() -> Done {
    let (client, words) = (Client::new()?, env::args().collect::<Vec<_>>());
    let args = &words[2..];
    match words[1].as_str() {
        "lookup" => lookup(client, args),
        "rules" => rules(client, args),
        "process" => process(client, args),
        "mapped" => mapped(client, args),
        "unwind" => unwind(client, args),
        "core" => print_snapshot(client.read_core(File::open(&args[0])?)?),
        "stack" => print_snapshot(client.read_process(args[0].parse()?)?),
        "misuse" => misuse(client, args),
        other => Err(format!("there is no command {other}").into()),
    }
}
