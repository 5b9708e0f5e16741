//! usage: lookup FILE ADDRESS

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().collect();
    let address = u64::from_str_radix(args[2].trim_start_matches("0x"), 16)?;
    let client = symd::Client::new()?;
    let answers = client
        .open(&args[1])?
        .symbolize(&[address], symd::Flags::DEMANGLE)?;
    for frame in answers[0].frames() {
        let [function, file] = [frame.function(), frame.file()].map(symd::lossy);
        println!("{function} at {file}:{}", frame.line());
    }
    Ok(())
}
