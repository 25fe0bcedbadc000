//! Compiles the stored messages with protox, so that no protoc is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=snapshot.proto");
    prost_build::compile_fds(protox::compile(["snapshot.proto"], ["."])?)?;
    Ok(())
}
