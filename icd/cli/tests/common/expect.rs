//! Judging how a command ended.

use std::process::Command;

pub trait Expect {
    /// Gives the standard output.
    fn succeeds(&mut self) -> String;
    fn fails_with(&mut self, message: &str);
}

impl Expect for Command {
    #[track_caller]
    fn succeeds(&mut self) -> String {
        let output = self.output().unwrap();
        assert!(output.status.success(), "{self:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn fails_with(&mut self, message: &str) {
        let output = self.output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && errors.contains(message), "{self:?}: {errors}");
        assert!(!errors.contains("panicked"), "{errors}");
    }
}
