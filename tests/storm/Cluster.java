import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.flux.FluxBuilder;
import org.apache.storm.flux.model.ExecutionContext;
import org.apache.storm.flux.parser.FluxParser;

/** Submits each Flux file that standard input names, and halts when that input ends. */
public class Cluster {
    public static void main(String[] arguments) {
        try {
            var cluster = new LocalCluster();
            var paths = new BufferedReader(new InputStreamReader(System.in));
            for (String path; (path = paths.readLine()) != null; ) {
                var flux = FluxParser.parseFile(path, false, true, null, true);
                Config config = FluxBuilder.buildConfig(flux);
                var topology = FluxBuilder.buildTopology(new ExecutionContext(flux, config));
                cluster.submitTopology(flux.getName(), config, topology);
            }
        } catch (Throwable error) {
            error.printStackTrace();
        }
        Runtime.getRuntime().halt(1);
    }
}
