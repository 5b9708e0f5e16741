//! Tells the linker where pkg-config has libsymd.

use std::process::Command;

fn main() {
    println!("cargo:rerun-if-env-changed=PKG_CONFIG_PATH");
    println!("cargo:rustc-link-lib=symd");
    match Command::new("pkg-config")
        .args(["--variable=libdir", "symd"])
        .output()
    {
        Ok(found) if found.status.success() => {
            let folder = String::from_utf8_lossy(&found.stdout).replace("\\ ", " ");
            println!("cargo:rustc-link-search=native={}", folder.trim_end());
        }
        _ => println!("cargo:warning=pkg-config does not know symd; set PKG_CONFIG_PATH"),
    }
}
