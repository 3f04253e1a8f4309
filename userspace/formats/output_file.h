#pragma once

#include <string>

#include "model/error.h"
#include "model/run.h"
#include "rings/unique_fd.h"

namespace addrtop {

bool is_standard_output(const std::string& path);

// A private file that takes its name only once the run has started, so that a run that fails to
// start destroys nothing. "-", a FIFO and a device such as /dev/null are written as they are.
// Nothing that another user has planted on the way is followed or written to.
class OutputFile {
 public:
  // For a rank of a job, `path` names the job's folder, and the file is that rank's in it.
  explicit OutputFile(std::string path, JobPlace job = {}, std::string_view extension = "data");
  ~OutputFile();

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] const std::string& path() const { return path_; }

  // Gives the file its name. One that has the name now becomes NAME.old.
  void publish();

  [[nodiscard]] Error write_error(int error) const;

 private:
  // Opens a FIFO or a device. Returns false if the name is that of neither.
  bool open_stream();
  void create_unpublished();
  void give_interim_name();
  void choose_place_of_rank(std::string_view extension);
  void move_into_job_folder();

  std::string path_;
  JobPlace job_;
  std::string name_in_job_folder_;  // set until that folder exists
  rings::UniqueFd folder_;
  std::string name_;
  std::string interim_name_;
  bool is_unpublished_ = false;
  rings::UniqueFd by_name_;  // inotify tells the name that a closed file was opened by
  rings::UniqueFd fd_;
};

}  // namespace addrtop
