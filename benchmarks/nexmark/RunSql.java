import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * Runs a file of statements that ends in an INSERT, and writes the job's own milliseconds to
 * job.json. The arguments are the file, and then settings as KEY=VALUE.
 */
public class RunSql {
  public static void main(String[] arguments) throws Exception {
    Configuration settings = new Configuration();
    for (int at = 1; at < arguments.length; at++) {
      String[] setting = arguments[at].split("=", 2);
      settings.setString(setting[0], setting[1]);
    }
    TableEnvironment tables = TableEnvironment.create(settings);
    TableResult last = null;
    for (String statement : Files.readString(Path.of(arguments[0])).split(";")) {
      if (!statement.isBlank()) last = tables.executeSql(statement);
    }
    long millis = last.getJobClient().orElseThrow().getJobExecutionResult().get().getNetRuntime();
    Files.writeString(Path.of("job.json"), Long.toString(millis));
    System.exit(0);
  }
}
