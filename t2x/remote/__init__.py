"""Object storage. The rest of t2x works on local copies, which this package keeps up to date.

**Local copies** are in `$TMPDIR/t2x-UID`. A checkpoint's tensors are downloaded only when they are
read. The copy of a run is removed when the process exits. Data stays in `files/` for the next
command, and can be deleted when no command is running. In Python, `RunConfig.model_dir` is the
local copy, and what a hook writes there during a schedule is uploaded too. A direct call of
`Estimator.train` uploads nothing.

**An input** may be a file, a folder or a pattern. It is downloaded whole, and again when its ETag
or modification time changes, even during the download. If the store reports neither, as some web
servers do, each command downloads it. Such a store is refused for a run or generated data.

**Commits.** An object store has no atomic rename and no lock. t2x relies on two things that S3 and
Google Cloud Storage promise: an object appears whole or not at all, and a listing shows every write
that has finished.

- Uploads run on a thread while training goes on, and a command exits only when they are done. A
  checkpoint's index follows its other files, and a reader ignores a checkpoint without one. Older
  checkpoints are deleted after that, index first. `status.json` is last. If the machine is lost,
  the run resumes from the last checkpoint that was uploaded.
- Logs are uploaded every 5 seconds, in objects of about 32 KiB, so that traffic grows with what is
  new. A full event file is followed by a new one. The newest lines of a long metrics file go into
  objects named `NAME.after-HASH`, which are joined when they are read. They become one object again
  when the task ends, and whenever other uploads have been larger than the file.
- Errors are retried for 10 minutes, or for 45 seconds if the store has never answered. Refused
  credentials and a full disk are not retried. If credentials expire, training stops after the next
  checkpoint. If the store is still down when training has ended, the command exits with status 1
  and moves its copy of the run to `unsent/`. Go on with that folder as `--output_dir`, or copy its
  files to the store.
- A lease takes the place of a lock. A task writes the object `tasks/TASK.lease-ID`, lists the
  folder, and goes on only if it sees no other lease. It rewrites the object every 4 seconds, and a
  second trainer that sees this is refused. If the object stays the same for 20 seconds, the second
  trainer deletes it and takes over. The first, if it is alive, finds that out before its next
  upload and stops.

**Secrets.** A password, a token as the user name and a signed query are stored and shown as `***`,
in any flag, gin binding, hparam, problem option or mixture file. A new signature or password names
the same data. A short hash after the stars stands for hidden parts that may tell two objects apart,
such as a user name or `?id=7`. A problem must open the copies that `self.files(split)` returns,
because `self.data.train_data` has the hidden form.

Decoding and export need only the URL of the run itself. Resuming a run or a sweep needs the whole
URLs again, except that a run can use this machine's copy of a single input file. The commands that
`t2x-launch` prints need them in `T2X_WHOLE_URLS`, which for a TFJob belongs in the Secret that
`--tfjob_secret` names. A command that lacks a URL names it and exits with status 2.
"""
